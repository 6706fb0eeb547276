// Blocks of signed codes, each a fraction of its block's largest finite magnitude.
// The one code without an opposite, -128 or -8, stands for a NaN or an infinity.
#pragma once

#include <wasm_simd128.h>

#include "four.hpp"

namespace tutti::compression {

constexpr uint32_t kBlock = 128;

template <int Bits>
constexpr int32_t kLargestCode = (1 << (Bits - 1)) - 1;

template <class T>
TUTTI_INLINE T largest_finite(const T* block) {
  Four<Key<T>> most{};
#pragma unroll 4
  for (uint32_t i = 0; i < kBlock; i += 4) {
    Four<Key<T>> keys = keys_at(block + i);
    most = __builtin_elementwise_max(most, keys & (keys < Layout<T>::kInfinity));
  }
  return bits_as<T>(__builtin_reduce_max(most));
}

// It divides by the scale, because the reciprocal of a subnormal scale would overflow.
template <int Bits, class T>
TUTTI_INLINE v128_t four_codes(const T* values, T scale) {
  // Past kRounder a float has no fraction, so the sum is rounded to nearest even, and its low bits are the code.
  Four<T> rounded = load<Four<T>>(values) / scale * T{kLargestCode<Bits>} + Layout<T>::kRounder;
  Four<Key<T>> codes = bits_as<Four<Key<T>>>(rounded) - bits_as<Key<T>>(Layout<T>::kRounder);
  codes = keys_at(values) < Layout<T>::kInfinity ? codes : splat<Four<Key<T>>>(Key<T>{-kLargestCode<Bits> - 1});
  return bits_as<v128_t>(convert<int32_t>(codes));
}

template <int Bits, class T>
void quantize(T* scales, uint8_t* codes, const T* values, uint32_t blocks) {
  for (uint32_t block = 0; block < blocks; block++) {
    T largest = scales[block] = largest_finite(values);
    T scale = largest == 0 ? 1 : largest;
    for (uint32_t i = 0; i < kBlock; i += 16, values += 16, codes += 2 * Bits) {
      v128_t low = wasm_i16x8_narrow_i32x4(four_codes<Bits>(values, scale), four_codes<Bits>(values + 4, scale));
      v128_t high = wasm_i16x8_narrow_i32x4(four_codes<Bits>(values + 8, scale), four_codes<Bits>(values + 12, scale));
      v128_t bytes = wasm_i8x16_narrow_i16x8(low, high);
      if constexpr (Bits == 8) {
        store(codes, bytes);
      } else {
        auto pairs = bits_as<Lanes<uint16_t, 16>>(bytes);
        v128_t packed = bits_as<v128_t>((pairs & 0x0f) | (pairs >> 4 & 0xf0));
        wasm_v128_store64_lane(codes, wasm_u8x16_narrow_i16x8(packed, packed), 0);
      }
    }
  }
}

template <int Bits>
TUTTI_INLINE v128_t eight_codes(const uint8_t* codes) {
  if constexpr (Bits == 8) return wasm_i16x8_load8x8(codes);
  // Each byte goes to a pair of 16-bit lanes, with one of its halves at the top of each.
  v128_t bytes = wasm_u32x4_extend_low_u16x8(wasm_u16x8_load8x8(codes));
  return wasm_i16x8_shr(wasm_v128_or(wasm_i32x4_shl(bytes, 12), wasm_i32x4_shl(wasm_u32x4_shr(bytes, 4), 28)), 12);
}

template <int Bits, class T>
TUTTI_INLINE Four<T> four_values(v128_t words, T scale) {
  Four<T> codes = convert<T>(bits_as<Four<int32_t>>(words));
  auto special = codes < T{-kLargestCode<Bits>};
  return bits_as<Four<T>>(bits_as<Four<Key<T>>>(codes / T{kLargestCode<Bits>} * scale) | special);
}

// Returns the first block whose scale no encoder writes, or `blocks`.
template <int Bits, class T>
uint32_t add_dequantized(T* target, const T* scales, const uint8_t* codes, uint32_t blocks, T factor) {
  for (uint32_t block = 0; block < blocks; block++) {
    if (!(scales[block] >= 0 && key_at(scales + block) < Layout<T>::kInfinity)) return block;
    T scale = scales[block] * factor;
    for (uint32_t i = 0; i < kBlock; i += 8, target += 8, codes += Bits) {
      v128_t eight = eight_codes<Bits>(codes);
      add_to(target, four_values<Bits>(wasm_i32x4_extend_low_i16x8(eight), scale));
      add_to(target + 4, four_values<Bits>(wasm_i32x4_extend_high_i16x8(eight), scale));
    }
  }
  return blocks;
}

}  // namespace tutti::compression
