// The module's functions, each as `f32_name` and `f64_name`. packages/compression/src/kernels/workspace.ts types them.
#include "elementwise.hpp"
#include "low_rank.hpp"
#include "narrow.hpp"
#include "quantize.hpp"
#include "select.hpp"

using namespace tutti;
using namespace tutti::compression;
using u32 = uint32_t;

#define EXPORT(prefix, name) __attribute__((export_name(#prefix "_" #name))) auto prefix##_##name

#define NARROW(P, T, name, Format)                                                                         \
  EXPORT(P, to_##name)(uint8_t* codes, T* values, u32 count) { narrow<Format<16>>(codes, values, count); } \
  EXPORT(P, add_##name)(T * target, uint8_t* codes, u32 count, T factor) {                                 \
    add_widened<Format<16>>(target, codes, count, factor);                                                 \
  }

#define QUANTIZE(P, T, bits)                                                             \
  EXPORT(P, to_q##bits)(T * scales, uint8_t* codes, T* values, u32 blocks) {             \
    quantize<bits>(scales, codes, values, blocks);                                       \
  }                                                                                      \
  EXPORT(P, add_q##bits)(T * target, T * scales, uint8_t* codes, u32 blocks, T factor) { \
    return add_dequantized<bits>(target, scales, codes, blocks, factor);                 \
  }

#define PRODUCT(P, T, name, which)                                                                \
  EXPORT(P, name)(T * matrix, T * left, T * right, u32 rows, u32 columns, u32 rank, u32 stride) { \
    multiply<Product::which>(matrix, left, right, rows, columns, rank, stride);                   \
  }

#define KERNELS(P, T)                                                                                                 \
  EXPORT(P, addScaled)(T * target, T * source, u32 count, T factor) { add_scaled(target, source, count, factor); }    \
  EXPORT(P, divide)(T * values, u32 count, T divisor) { divide(values, count, divisor); }                             \
  EXPORT(P, scrub)(T * values, u32 count) { return scrub(values, count); }                                            \
  EXPORT(P, guessBar)(Selection<T> * selection, T * sample, u32 count, u32 nth) {                                     \
    guess_bar(selection, sample, count, nth);                                                                         \
  }                                                                                                                   \
  EXPORT(P, collect)(Selection<T> * selection, T * values, u32 * indices, u32 held, T * tile, u32 count, u32 first) { \
    return collect(selection, values, indices, held, tile, count, first);                                             \
  }                                                                                                                   \
  EXPORT(P, cut)(Selection<T> * selection, T * values, u32 * indices, u32 held, u32 keep) {                           \
    cut(selection, values, indices, held, keep);                                                                      \
  }                                                                                                                   \
  NARROW(P, T, f16, F16)                                                                                              \
  NARROW(P, T, bf16, Bf16)                                                                                            \
  QUANTIZE(P, T, 8)                                                                                                   \
  QUANTIZE(P, T, 4)                                                                                                   \
  PRODUCT(P, T, leftFactor, kLeft)                                                                                    \
  PRODUCT(P, T, rightFactor, kRight)                                                                                  \
  PRODUCT(P, T, addProduct, kAdd)                                                                                     \
  PRODUCT(P, T, subtractProduct, kSubtract)

KERNELS(f32, float)
KERNELS(f64, double)
// No compressor sends 8-bit floats, but data may come in them.
NARROW(f32, float, f8e4m3, F8E4M3)
NARROW(f32, float, f8e5m2, F8E5M2)
