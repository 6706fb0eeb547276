// To and from the floats under 32 bits, by the rules of the reductions.
#pragma once

#include <wasm_simd128.h>

#include <tutti/formats.hpp>

#include "four.hpp"

namespace tutti::compression {

TUTTI_INLINE Four<float> to_single(Four<float> value) { return value; }

// Rounds to odd, after which rounding to a narrow float gives what one rounding would have.
TUTTI_INLINE Four<float> to_single(Four<double> value) {
  Four<float> nearest = convert<float>(value);
  Four<double> back = convert<double>(nearest);
  Four<int32_t> overshot = convert<int32_t>(__builtin_elementwise_abs(back) > __builtin_elementwise_abs(value));
  Four<int32_t> inexact = convert<int32_t>(back != value);
  return bits_as<Four<float>>((bits_as<Four<int32_t>>(nearest) + overshot) | (inexact & 1));
}

template <class Format, class T>
void narrow(uint8_t* codes, const T* values, uint32_t count) {
  constexpr int kBytes = 4 / Format::kParts;
  for (uint32_t i = 0; i < count; i += 8) {
    v128_t low = bits_as<v128_t>(Format::narrow(to_single(load<Four<T>>(values + i)), 0));
    v128_t high = bits_as<v128_t>(Format::narrow(to_single(load<Four<T>>(values + i + 4)), 0));
    v128_t packed = wasm_u16x8_narrow_i32x4(low, high);
    if constexpr (kBytes == 2) {
      store(codes + 2 * i, packed);
    } else {
      wasm_v128_store64_lane(codes + i, wasm_u8x16_narrow_i16x8(packed, packed), 0);
    }
  }
}

template <class Format, class T>
void add_widened(T* target, const uint8_t* codes, uint32_t count, T factor) {
  constexpr int kBytes = 4 / Format::kParts;
  for (uint32_t i = 0; i < count; i += 4) {
    v128_t words =
        kBytes == 2 ? wasm_u32x4_load16x4(codes + 2 * i) : wasm_u32x4_extend_low_u16x8(wasm_u16x8_load8x8(codes + i));
    add_to(target + i, convert<T>(Format::widen(bits_as<typename Format::Word>(words), 0)) * factor);
  }
}

}  // namespace tutti::compression
