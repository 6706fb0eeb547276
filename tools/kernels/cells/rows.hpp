// Sorting a tile of a `shuffle`'s rows by destination. A tile has at most 2^16 rows, and its destinations are
// overwritten. The scalar loops load four rows before they store any, so that no load waits for a store.
#pragma once

#include "copies.hpp"
#include "keys.hpp"

namespace tutti {

// Up to this many ranks, a pass of SIMD for each is faster than a counting sort.
constexpr uint32_t kFewRanks = 12;
// Each quarter of a tile has counters of its own, so the four rows of one iteration never share a counter.
constexpr uint32_t kQuarters = 4;

// Narrows the destinations to bytes in place, pads them to whole vectors, and returns their end. The narrowing
// saturates, so an invalid destination stays invalid.
TUTTI_INLINE const v128_t* narrow_ranks(uint32_t* ranks, uint32_t count) {
  TUTTI_UNROLL for (int i = 0; i < 16; i += 4) wasm_v128_store(ranks + count + i, wasm_i32x4_splat(-1));
  v128_t* to = reinterpret_cast<v128_t*>(ranks);
  for (const v128_t *from = to, *const end = to + (count + 15) / 16 * 4; from != end; from += 4)
    *to++ =
        wasm_i8x16_narrow_i16x8(wasm_i16x8_narrow_i32x4(from[0], from[1]), wasm_i16x8_narrow_i32x4(from[2], from[3]));
  return to;
}

// Calls `found` with each row and its counter's value, and then increments the counter. The rows left over by the
// division into quarters belong to the last one.
template <class Found>
TUTTI_INLINE void count_quarters(const uint32_t* ranks, uint32_t count, uint32_t* counters, Found found) {
  const uint32_t quarter = count / kQuarters;
  for (uint32_t row = 0; row != quarter; ++row) {
    uint32_t *at[kQuarters], held[kQuarters];
    TUTTI_UNROLL for (uint32_t k = 0; k < kQuarters; ++k) {
      at[k] = counters + kQuarters * ranks[row + k * quarter] + k;
      held[k] = *at[k];
    }
    TUTTI_UNROLL for (uint32_t k = 0; k < kQuarters; ++k) {
      *at[k] = held[k] + 1;
      found(row + k * quarter, held[k]);
    }
  }
  for (uint32_t row = kQuarters * quarter; row != count; ++row) found(row, counters[kQuarters * ranks[row] + 3]++);
}

// Writes how many rows go to each rank, and returns false if a destination is no rank. In a large world, it leaves in
// `counters` where the rows of each rank and quarter start.
TUTTI_INLINE bool count_rows(uint32_t* ranks, uint32_t count, uint32_t size, uint32_t* counters, uint32_t* counts) {
  uint32_t total = 0;
  if (size <= kFewRanks) {
    const v128_t* const end = narrow_ranks(ranks, count);
    for (uint32_t rank = 0; rank != size; ++rank) {
      const v128_t wanted = wasm_i8x16_splat(rank);
      uint32_t found = 0;
      for (const v128_t* at = reinterpret_cast<v128_t*>(ranks); at != end; ++at)
        found += __builtin_popcount(wasm_i8x16_bitmask(wasm_i8x16_eq(*at, wanted)));
      total += counts[rank] = found;
    }
    return total == count;
  }
  if (!check_words(ranks, count, size, ranks)) return false;
  __builtin_memset(counters, 0, size * kQuarters * sizeof *counters);
  count_quarters(ranks, count, counters, [](uint32_t, uint32_t) {});
  for (const uint32_t* const end = counts + size; counts != end; ++counts) {
    const uint32_t first = total;
    for (uint32_t k = 0; k < kQuarters; ++k, ++counters) {
      const uint32_t rows = *counters;
      *counters = total;
      total += rows;
    }
    *counts = total - first;
  }
  return true;
}

// After `count_rows`, lists the rows by destination, and may write eight entries past them. `set_bits` has eight
// entries for each byte, which begin with the indices of its set bits.
TUTTI_INLINE void order_rows(const uint32_t* ranks, uint32_t count, uint32_t size, uint32_t* counters,
                             const v128_t* set_bits, uint16_t* order) {
  if (size > kFewRanks)
    return count_quarters(ranks, count, counters, [&](uint32_t row, uint32_t position) { order[position] = row; });
  const v128_t *const first = reinterpret_cast<const v128_t*>(ranks), *const end = first + (count + 15) / 16;
  const v128_t eight = wasm_i16x8_splat(8);
  for (uint32_t rank = 0; rank != size; ++rank) {
    const v128_t wanted = wasm_i8x16_splat(rank);
    v128_t row = wasm_i16x8_splat(0);
    for (const v128_t* at = first; at != end; ++at) {
      const uint32_t hits = wasm_i8x16_bitmask(wasm_i8x16_eq(*at, wanted)), low = hits & 255;
      const v128_t lows = set_bits[low], highs = set_bits[hits >> 8];
      wasm_v128_store(order, wasm_i16x8_add(lows, row));
      row = wasm_i16x8_add(row, eight);
      wasm_v128_store(order + __builtin_popcount(low), wasm_i16x8_add(highs, row));
      row = wasm_i16x8_add(row, eight);
      order += __builtin_popcount(hits);
    }
  }
}

// Copies a column's rows in the order from `order_rows`. It takes them in eights, so it may copy up to seven more than
// `count`.
template <class Bits>
TUTTI_INLINE void pick_rows(const Bits* column, const uint16_t* order, uint32_t count, Bits* sorted) {
  for (const uint16_t* const end = order + count; order < end; order += 8, sorted += 8) {
    TUTTI_UNROLL for (int half = 0; half < 8; half += 4) {
      Bits four[4];
      TUTTI_UNROLL for (int k = 0; k < 4; ++k) four[k] = column[order[half + k]];
      TUTTI_UNROLL for (int k = 0; k < 4; ++k) sorted[half + k] = four[k];
    }
  }
}

// As `pick_rows`, for rows of any number of bytes.
TUTTI_INLINE void pick_wide_rows(const uint8_t* column, uint32_t width, const uint16_t* order, uint32_t count,
                                 uint8_t* sorted) {
  for (const uint16_t* const end = order + count; order != end; ++order, sorted += width) {
    const uint8_t* const row = column + *order * width;
    if (width >= 16)
      copy_run<16>(sorted, row, width);
    else if (width >= 4)
      copy_run<4>(sorted, row, width);
    else
      copy_run<1>(sorted, row, width);
  }
}

}  // namespace tutti
