// The entries of largest magnitude, in linear time. Candidates are kept in the order of their indices throughout,
// which is what sends ties to the lower index.
#pragma once

#include <wasm_simd128.h>

#include "four.hpp"

namespace tutti::compression {

constexpr int kDigitBits = 11;
constexpr uint32_t kDigits = 1 << kDigitBits;

// An entry is a candidate only if its key is above the threshold `bar`.
template <class T>
struct Selection {
  Key<T> bar;
  uint32_t counts[kDigits];
};

template <class T>
TUTTI_INLINE uint32_t sixteen_above(const T* values, Key<T> bar) {
  auto four = [&](int at) { return bits_as<v128_t>(convert<int32_t>(keys_at(values + at) > bar)); };
  return wasm_i8x16_bitmask(
      wasm_i8x16_narrow_i16x8(wasm_i16x8_narrow_i32x4(four(0), four(4)), wasm_i16x8_narrow_i32x4(four(8), four(12))));
}

// Appends a tile's candidates to the `held` so far, and returns how many there now are. The tile has at most
// 16 * kDigits entries, the first of which has the index `first`.
template <class T>
uint32_t collect(Selection<T>* selection, T* values, uint32_t* indices, uint32_t held, const T* tile, uint32_t count,
                 uint32_t first) {
  // A branch on each group of 32 would often be mispredicted, so the groups that have a candidate are listed first.
  Key<T> bar = selection->bar;
  uint32_t* end = selection->counts;
  for (uint32_t at = 0; at < count; at += 32) {
    uint32_t mask = sixteen_above(tile + at, bar) | sixteen_above(tile + at + 16, bar) << 16;
    end[0] = mask;
    end[1] = at;
    end += 2 * (mask != 0);
  }
  for (uint32_t* group = selection->counts; group != end; group += 2) {
    uint32_t mask = group[0];
    do {
      uint32_t at = group[1] + __builtin_ctz(mask);
      values[held] = tile[at];
      indices[held] = first + at;
      held += at < count;
    } while (mask &= mask - 1);
  }
  return held;
}

// Sets the threshold to the key that is `nth`-th from the top, by a radix selection. Returns how many entries with
// that very key are among the top `nth`.
template <class T>
uint32_t find_bar(Selection<T>* selection, const T* values, uint32_t count, uint32_t nth) {
  uint32_t* counts = selection->counts;
  Key<T> found = 0;
  for (int known = 8 * sizeof(T) - 1; known > 0;) {
    int shift = known > kDigitBits ? known - kDigitBits : 0;
    __builtin_memset(counts, 0, sizeof selection->counts);
    for (uint32_t i = 0; i < count; i++) {
      Key<T> rest = key_at(values + i) ^ found;
      if (rest >> known == 0) counts[rest >> shift]++;
    }
    uint32_t digit = kDigits - 1;
    while (counts[digit] < nth) nth -= counts[digit--];
    found |= static_cast<Key<T>>(digit) << shift;
    known = shift;
  }
  selection->bar = found;
  return nth;
}

// Sets the threshold to admit all that is at least as large as the `nth`-th largest of a sample, or everything if the
// sample is shorter than that.
template <class T>
void guess_bar(Selection<T>* selection, const T* sample, uint32_t count, uint32_t nth) {
  selection->bar = 0;
  if (nth <= count) find_bar(selection, sample, count, nth);
  selection->bar--;
}

// Cuts the candidates down to the top `keep`. Later entries must then beat the least of those.
template <class T>
void cut(Selection<T>* selection, T* values, uint32_t* indices, uint32_t held, uint32_t keep) {
  uint32_t ties = find_bar(selection, values, held, keep);
  Key<T> bar = selection->bar;
  for (uint32_t from = 0, to = 0; from < held; from++) {
    Key<T> key = key_at(values + from);
    bool tied = (key == bar) & (ties > 0);
    values[to] = values[from];
    indices[to] = indices[from];
    ties -= tied;
    to += (key > bar) | tied;
  }
}

}  // namespace tutti::compression
