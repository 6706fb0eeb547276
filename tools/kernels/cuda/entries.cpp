// The module's kernels: fold_<dtype>_<op>, copy_ranges and write_table. They are plain C++ for Clang's NVPTX target.
#include "copy.hpp"
#include "fold.hpp"

namespace tutti {

#define ENTRY extern "C" __attribute__((nvptx_kernel)) void

#define KERNEL(dtype, op, Format, Reduction, Element)                                           \
  ENTRY fold_##dtype##_##op(const FoldArguments arguments) {                                    \
    const uint64_t width = uint32_t(__nvvm_read_ptx_sreg_ntid_x());                             \
    const uint64_t first = width * uint32_t(__nvvm_read_ptx_sreg_ctaid_x());                    \
    const uint64_t threads = width * uint32_t(__nvvm_read_ptx_sreg_nctaid_x());                 \
    fold<Format, Reduction, Element>(arguments, first + __nvvm_read_ptx_sreg_tid_x(), threads); \
  }

TUTTI_FOLD_KERNELS(KERNEL)

ENTRY copy_ranges(const CopyArguments arguments) {
  copy_range(arguments, uint32_t(__nvvm_read_ptx_sreg_ctaid_x()), uint32_t(__nvvm_read_ptx_sreg_tid_x()),
             uint32_t(__nvvm_read_ptx_sreg_ntid_x()));
}

ENTRY write_table(const TableArguments arguments) {
  const uint32_t i = __nvvm_read_ptx_sreg_tid_x();
  if (i < arguments.count) write(reinterpret_cast<uint64_t>(arguments.table + i), arguments.words[i]);
}

}  // namespace tutti
