// The kernels as exports: fold_<dtype>_<op>, scan_<dtype>_<op> and, for narrow floats, carry_<dtype>_<op>.
#include "carry.hpp"
#include "catalogue.hpp"

namespace tutti {

#define KERNEL(kind, Loop, dtype, op, Format, Reduction)                                                    \
  __attribute__((export_name(#kind "_" #dtype "_" #op))) void kind##_##dtype##_##op(                        \
      const uint8_t* const* sources, uint32_t source_count, uint8_t* const* targets, uint32_t target_count, \
      const uint64_t* scales, uint32_t ranks, uint32_t bytes) {                                             \
    sweep<Loop<Format, Reduction>>(sources, source_count, targets, target_count, scales, ranks, bytes);     \
  }

ALL_KERNELS

#define CARRY(dtype, op, Format, Reduction)                                                                     \
  __attribute__((export_name("carry_" #dtype "_" #op))) void carry_##dtype##_##op(                              \
      const uint8_t* const* sources, uint32_t source_count, uint8_t* const* targets, uint32_t target_count,     \
      const uint64_t* scales, uint32_t ranks, uint32_t bytes) {                                                 \
    carry<Format<kWordBytes>, Reduction>({sources, source_count, targets, target_count, scales, ranks}, bytes); \
  }

// `min` and `max` never round, so they need no carry kernel.
#define CARRIES(dtype, Format)               \
  CARRY(dtype, sum, Format, Sum)             \
  CARRY(dtype, prod, Format, Prod)           \
  CARRY(dtype, preMulSum, Format, PreMulSum) \
  CARRY(dtype, avg, Format, Avg)

CARRIES(f16, F16)
CARRIES(bf16, Bf16)
CARRIES(f8e4m3, F8E4M3)
CARRIES(f8e5m2, F8E5M2)

}  // namespace tutti
