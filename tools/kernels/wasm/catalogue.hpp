// Every kernel there is. An includer defines KERNEL(kind, Loop, dtype, op, Format, Reduction) and expands ALL_KERNELS.
#pragma once

#include "loops.hpp"

namespace tutti {

template <class T>
using Plain = Native<T, kWordBytes>;

// WebAssembly compares 64-bit lanes only as signed. Flipping the top bit orders unsigned ones without leaving SIMD.
struct OrderedU64 : Plain<int64_t> {
  static TUTTI_INLINE Accumulator widen(Word word, int) { return word ^ INT64_MIN; }
  static TUTTI_INLINE Word narrow(Accumulator value, int) { return value ^ INT64_MIN; }
};

using Kernel = void (*)(const uint8_t* const* sources, uint32_t source_count, uint8_t* const* targets,
                        uint32_t target_count, const uint64_t* scales, uint32_t ranks, uint32_t bytes);

#define FOLD_AND_SCAN(...) KERNEL(fold, Fold, __VA_ARGS__) KERNEL(scan, Scan, __VA_ARGS__)

#define INTEGER(dtype, Ordered, Unsigned)                     \
  FOLD_AND_SCAN(dtype, sum, Plain<Unsigned>, Sum)             \
  FOLD_AND_SCAN(dtype, prod, Plain<Unsigned>, Prod)           \
  FOLD_AND_SCAN(dtype, preMulSum, Plain<Unsigned>, PreMulSum) \
  FOLD_AND_SCAN(dtype, min, Ordered, IntegerMin)              \
  FOLD_AND_SCAN(dtype, max, Ordered, IntegerMax)              \
  FOLD_AND_SCAN(dtype, and, Plain<uint32_t>, And)             \
  FOLD_AND_SCAN(dtype, or, Plain<uint32_t>, Or)               \
  FOLD_AND_SCAN(dtype, xor, Plain<uint32_t>, Xor)

#define FLOAT(dtype, Format)                         \
  FOLD_AND_SCAN(dtype, sum, Format, Sum)             \
  FOLD_AND_SCAN(dtype, prod, Format, Prod)           \
  FOLD_AND_SCAN(dtype, preMulSum, Format, PreMulSum) \
  FOLD_AND_SCAN(dtype, min, Format, FloatMin)        \
  FOLD_AND_SCAN(dtype, max, Format, FloatMax)        \
  KERNEL(fold, Fold, dtype, avg, Format, Avg)

#define ALL_KERNELS                       \
  INTEGER(i8, Plain<int8_t>, uint8_t)     \
  INTEGER(u8, Plain<uint8_t>, uint8_t)    \
  INTEGER(i16, Plain<int16_t>, uint16_t)  \
  INTEGER(u16, Plain<uint16_t>, uint16_t) \
  INTEGER(i32, Plain<int32_t>, uint32_t)  \
  INTEGER(u32, Plain<uint32_t>, uint32_t) \
  INTEGER(i64, Plain<int64_t>, uint64_t)  \
  INTEGER(u64, OrderedU64, uint64_t)      \
  FLOAT(f32, Plain<float>)                \
  FLOAT(f64, Plain<double>)               \
  FLOAT(f16, F16<kWordBytes>)             \
  FLOAT(bf16, Bf16<kWordBytes>)           \
  FLOAT(f8e4m3, F8E4M3<kWordBytes>)       \
  FLOAT(f8e5m2, F8E5M2<kWordBytes>)

}  // namespace tutti
