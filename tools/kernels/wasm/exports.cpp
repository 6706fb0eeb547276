// The kernels as exports: fold_<dtype>_<op> and scan_<dtype>_<op>.
#include "catalogue.hpp"

namespace tutti {

#define KERNEL(kind, Loop, dtype, op, Format, Reduction)                                                    \
  __attribute__((export_name(#kind "_" #dtype "_" #op))) void kind##_##dtype##_##op(                        \
      const uint8_t* const* sources, uint32_t source_count, uint8_t* const* targets, uint32_t target_count, \
      const uint64_t* scales, uint32_t ranks, uint32_t bytes) {                                             \
    sweep<Loop<Format, Reduction>>(sources, source_count, targets, target_count, scales, ranks, bytes);     \
  }

ALL_KERNELS

}  // namespace tutti
