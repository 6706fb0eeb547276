// From a user's indices to keys: checking them, finding repeats, and sorting them by owner.
#pragma once

#include <wasm_simd128.h>

#include <tutti/lanes.hpp>

namespace tutti {

// Copies indices, and returns whether all are below `limit`. It is the copy that is checked, so another thread that
// changes the indices cannot get a bad one through.
TUTTI_INLINE bool check_words(const uint32_t* indices, uint32_t count, uint32_t limit, uint32_t* keys) {
  const uint32_t* const end = indices + count;
  v128_t largest = wasm_i32x4_splat(0);
  for (; end - indices >= 4; indices += 4, keys += 4) {
    const v128_t four = wasm_v128_load(indices);
    largest = wasm_u32x4_max(largest, four);
    wasm_v128_store(keys, four);
  }
  for (; indices != end; ++indices) largest = wasm_u32x4_max(largest, wasm_u32x4_splat(*keys++ = *indices));
  return wasm_i32x4_all_true(wasm_u32x4_lt(largest, wasm_u32x4_splat(limit)));
}

// As `check_words`, for indices of 64 bits, which are integers or doubles.
template <class Key>
TUTTI_INLINE bool check_long(const uint64_t* indices, uint32_t count, uint64_t limit, bool is_float, Key* keys) {
  // Adding 2^52 to a whole number below it leaves that number in the low bits.
  constexpr double kShift = 0x1p52;
  for (const uint64_t* const end = indices + count; indices != end; ++indices) {
    uint64_t index = *indices;
    if (is_float) {
      const double value = bits_as<double>(index), shifted = value + kShift;
      if (shifted - kShift != value) return false;
      index = bits_as<uint64_t>(shifted) - bits_as<uint64_t>(kShift);
    }
    if (index >= limit) return false;
    *keys++ = index;
  }
  return true;
}

constexpr int kCacheBits = 12;

// Lists the keys in `distinct` without most of their repeats, writes each key's index in that list to `positions`, and
// returns the list's length. A repeat is found if a direct-mapped cache still has its key. The cache needs no clearing,
// because each entry is checked against the list.
TUTTI_INLINE uint32_t find_repeats(const uint32_t* keys, uint32_t count, uint16_t* cache, uint32_t* distinct,
                                   uint32_t* positions) {
  uint32_t listed = 0;
  for (const uint32_t* const end = keys + count; keys != end; ++keys) {
    const uint32_t key = *keys;
    uint16_t* const entry = cache + ((key * 0x9e3779b1u) >> (32 - kCacheBits));
    const uint32_t known = *entry;
    const bool is_new = (known >= listed) | (distinct[known] != key);
    *positions++ = *entry = is_new ? listed : known;
    distinct[listed] = key;
    listed += is_new;
  }
  return listed;
}

using u32x4 = uint32_t __attribute__((vector_size(16)));

// Appends each key to bin `key >> shift`, with its operand unless `Bits` is void. It stops once a bin is full or
// nearly so, and returns how many keys it has taken. `fills` has each bin's length.
template <class Bits>
TUTTI_INLINE uint32_t fill_bins(const uint32_t* keys, uint32_t count, const Bits* operands, uint32_t shift,
                                uint32_t capacity, uint32_t* fills, uint32_t* bin_keys, Bits* bin_operands) {
  uint32_t i = 0;
  // Four keys get their positions before any is stored, so that no load waits for the address of such a store.
  for (; count - i >= 4; i += 4) {
    const u32x4 four = wasm_v128_load(keys + i), bins = four >> shift;
    u32x4 held = {};
    TUTTI_UNROLL for (int k = 0; k < 4; ++k) held[k] = fills[bins[k]];
    if (wasm_v128_any_true(held + 4 >= capacity)) break;
    // A key comes after those of the four before it that share its bin. A true comparison is -1.
    const u32x4 none = ~u32x4{};
    held -= (bins == __builtin_shufflevector(none, bins, 3, 4, 5, 6)) +
            (bins == __builtin_shufflevector(none, bins, 2, 3, 4, 5)) +
            (bins == __builtin_shufflevector(none, bins, 1, 2, 3, 4));
    const u32x4 position = bins * capacity + held;
    TUTTI_UNROLL for (int k = 0; k < 4; ++k) {
      fills[bins[k]] = held[k] + 1;
      bin_keys[position[k]] = four[k];
      if constexpr (!__is_void(Bits)) bin_operands[position[k]] = operands[i + k];
    }
  }
  for (const uint32_t stop = count - i > 4 ? i + 4 : count; i != stop; ++i) {
    const uint32_t key = keys[i], bin = key >> shift, fill = fills[bin], position = bin * capacity + fill;
    bin_keys[position] = key;
    if constexpr (!__is_void(Bits)) bin_operands[position] = operands[i];
    if ((fills[bin] = fill + 1) == capacity) return i + 1;
  }
  return i;
}

// Divides a key below 2^31 by a multiplication (Granlund and Montgomery, 1994).
struct ShortDivisor {
  uint32_t divisor, multiplier, shift;
  TUTTI_INLINE uint32_t into(uint32_t key) const { return (uint64_t{key} * multiplier) >> shift; }
};

struct LongDivisor {
  uint64_t divisor;
  TUTTI_INLINE uint64_t into(uint64_t key) const { return key / divisor; }
};

// Calls `found` with each key's owner and its offset there. The divisor is a block's length, or the number of ranks.
template <class Key, class Divisor, class Found>
TUTTI_INLINE void each_owner(const Key* keys, uint32_t count, Divisor by, bool is_cyclic, Found found) {
  const Key* const end = keys + count;
  if (is_cyclic) {
    for (; keys != end; ++keys) {
      const Key offset = by.into(*keys);
      found(*keys - offset * by.divisor, offset);
    }
  } else {
    for (; keys != end; ++keys) {
      const Key owner = by.into(*keys);
      found(owner, *keys - owner * by.divisor);
    }
  }
}

// Turns keys into cells of the heap. `ranks` has the first cell of each rank's part.
template <class Key, class Divisor>
TUTTI_INLINE void locate(const Key* keys, uint32_t count, Divisor by, bool is_cyclic, const uint32_t* ranks,
                         uint32_t* cells) {
  each_owner(keys, count, by, is_cyclic, [&](uint32_t owner, uint32_t offset) { *cells++ = ranks[owner] + offset; });
}

// As `locate`, for up to four blocks, where comparing four keys with each block's start is faster than dividing them.
// It takes the keys in fours, so it may read and write up to three more than `count`.
TUTTI_INLINE void locate_in_few(const uint32_t* keys, uint32_t count, uint32_t block, const uint32_t* ranks,
                                uint32_t* cells) {
  v128_t lasts[3], gaps[3];
  TUTTI_UNROLL for (uint32_t i = 0; i < 3; ++i) {
    lasts[i] = wasm_u32x4_splat(block > INT32_MAX / (i + 1) ? INT32_MAX : (i + 1) * block - 1);
    gaps[i] = wasm_u32x4_splat(ranks[i + 1] - ranks[i] - block);
  }
  const v128_t first = wasm_u32x4_splat(ranks[0]);
  for (uint32_t at = 0; at < count; at += 4) {
    const v128_t four = wasm_v128_load(keys + at);
    v128_t found = wasm_i32x4_add(four, first);
    TUTTI_UNROLL for (int i = 0; i < 3; ++i) found = wasm_i32x4_add(found, wasm_i32x4_gt(four, lasts[i]) & gaps[i]);
    wasm_v128_store(cells + at, found);
  }
}

// The first half of a stable counting sort of under 2^16 keys. It counts each owner's keys in `ranks`. A key's entry in
// `positions` gets its owner in the high 16 bits, and its index among that owner's keys in the low 16.
template <class Key, class Divisor>
TUTTI_INLINE void count_owners(const Key* keys, uint32_t count, Divisor by, bool is_cyclic, uint32_t* ranks,
                               uint32_t* offsets, uint32_t* positions) {
  each_owner(keys, count, by, is_cyclic, [&](uint32_t owner, uint32_t offset) {
    *offsets++ = offset;
    *positions++ = owner << 16 | ranks[owner]++;
  });
}

// The second half, to be run once `ranks` has where each owner's keys start. Each entry in `positions` becomes its
// key's index in `sorted`.
TUTTI_INLINE void sort_by_owner(const uint32_t* offsets, uint32_t count, const uint32_t* ranks, uint32_t* positions,
                                uint32_t* sorted) {
  for (const uint32_t* const end = offsets + count; offsets != end; ++offsets, ++positions) {
    const uint32_t position = ranks[*positions >> 16] + (*positions & 0xffff);
    *positions = position;
    sorted[position] = *offsets;
  }
}

}  // namespace tutti
