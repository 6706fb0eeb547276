// The loops over memory, for 128-bit WebAssembly SIMD.
//
// Every source is read before the same bytes of any target are written, so a target may be a source.
// The last word is loaded whole and stored in part: 15 bytes past each source must be readable.
#pragma once

#include "tutti/partial.hpp"

namespace tutti {

constexpr uint32_t kWordBytes = 16;

struct Operands {
  const uint8_t* const* sources;
  uint32_t source_count;
  uint8_t* const* targets;
  uint32_t target_count;
  const uint64_t* scales;  // one for each source, in the accumulator's type
  uint32_t ranks;
};

template <class T>
TUTTI_INLINE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
TUTTI_INLINE void store(uint8_t* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

// Stores a whole word, or with `Short` only its first `bytes`.
template <bool Short, class Word>
TUTTI_INLINE void put(uint8_t* to, Word word, uint32_t bytes) {
  if constexpr (!Short) return store(to, word);
  auto halves = bits_as<Lanes<uint64_t, kWordBytes>>(word);
  uint64_t rest = halves[0];
  if (bytes & 8) store(to, rest), to += 8, rest = halves[1];
  if (bytes & 4) store(to, uint32_t(rest)), to += 4, rest >>= 32;
  if (bytes & 2) store(to, uint16_t(rest)), to += 2, rest >>= 16;
  if (bytes & 1) store(to, uint8_t(rest));
}

// Every target gets the reduction of all sources.
template <class Format, class Reduction>
struct Fold {
  using Word = typename Format::Word;
  using Scalar = typename Format::Scalar;
  // At most a cache line: V8 orders a tile's loads backwards, which across lines would defeat the prefetcher.
  static constexpr int kTileWords = 4 / Format::kParts;

  static constexpr bool kTunedForPairs = Format::kParts == 1;

  template <int Words, bool Short, bool Fixed = false>
  static TUTTI_INLINE void tile(const Operands& o, uint32_t at, uint32_t bytes) {
    constexpr int kUnroll = Fixed ? 2 : 1;
    Partial<Format, Reduction> partials[Words];
    const uint8_t* first = o.sources[0] + at;
#pragma unroll
    for (int w = 0; w < Words; w++) partials[w].start(load<Word>(first + w * kWordBytes), load<Scalar>(o.scales));
#pragma unroll kUnroll
    for (uint32_t k = 1; k < o.source_count; k++) {
      const uint8_t* source = o.sources[k] + at;
#pragma unroll
      for (int w = 0; w < Words; w++) partials[w].add(load<Word>(source + w * kWordBytes), load<Scalar>(o.scales + k));
    }
    Word results[Words];
#pragma unroll
    for (int w = 0; w < Words; w++) results[w] = partials[w].result(o.ranks);
#pragma unroll kUnroll
    for (uint32_t k = 0; k < o.target_count; k++) {
      uint8_t* target = o.targets[k] + at;
#pragma unroll
      for (int w = 0; w < Words; w++) put<Short>(target + w * kWordBytes, results[w], bytes);
    }
  }
};

// Target k gets the reduction of sources 0 to k. Source k + 1 is read first: an exclusive scan in place writes over it.
template <class Format, class Reduction>
struct Scan {
  using Word = typename Format::Word;
  using Scalar = typename Format::Scalar;
  static constexpr int kTileWords = Format::kParts == 1 ? 4 : 1;
  static constexpr bool kTunedForPairs = false;

  template <int Words, bool Short>
  static TUTTI_INLINE void tile(const Operands& o, uint32_t at, uint32_t bytes) {
    Partial<Format, Reduction> partials[Words];
#pragma unroll
    for (int w = 0; w < Words; w++) {
      partials[w].start(load<Word>(o.sources[0] + at + w * kWordBytes), load<Scalar>(o.scales));
    }
#pragma nounroll
    for (uint32_t k = 0; k < o.source_count; k++) {
      uint32_t next = k + 1 < o.source_count ? k + 1 : k;
      const uint8_t* source = o.sources[next] + at;
      uint8_t* target = o.targets[k] + at;
#pragma unroll
      for (int w = 0; w < Words; w++) {
        Word result = partials[w].result(o.ranks);
        partials[w].add(load<Word>(source + w * kWordBytes), load<Scalar>(o.scales + next));
        put<Short>(target + w * kWordBytes, result, bytes);
      }
    }
  }
};

// The commonest counts of operands get a loop of their own, with the addresses in registers. Returns the bytes done.
template <class Loop, uint32_t Sources, uint32_t Targets>
TUTTI_INLINE uint32_t sweep_fixed(const Operands& o, uint32_t bytes) {
  if (o.source_count != Sources || o.target_count != Targets) return 0;
  const uint8_t* const sources[] = {o.sources[0], o.sources[Sources - 1]};
  uint8_t* const targets[] = {o.targets[0], o.targets[Targets - 1]};
  const Operands fixed{sources, Sources, targets, Targets, o.scales, o.ranks};
  constexpr uint32_t kTileBytes = Loop::kTileWords * kWordBytes;
  const uint32_t end = bytes / kTileBytes * kTileBytes;
#pragma nounroll
  for (uint32_t at = 0; at < end; at += kTileBytes) Loop::template tile<Loop::kTileWords, false, true>(fixed, at, 0);
  return end;
}

// Not inlined, so that dtypes with the same arithmetic (signed and unsigned sums) share one copy.
template <class Loop>
__attribute__((noinline)) void sweep(const uint8_t* const* sources, uint32_t source_count, uint8_t* const* targets,
                                     uint32_t target_count, const uint64_t* scales, uint32_t ranks, uint32_t bytes) {
  const Operands operands{sources, source_count, targets, target_count, scales, ranks};
  constexpr uint32_t kTileBytes = Loop::kTileWords * kWordBytes;
  uint32_t at = 0;
  if constexpr (Loop::kTunedForPairs)
    at = sweep_fixed<Loop, 2, 2>(operands, bytes) + sweep_fixed<Loop, 2, 1>(operands, bytes);
#pragma nounroll
  for (; bytes - at >= kTileBytes; at += kTileBytes) Loop::template tile<Loop::kTileWords, false>(operands, at, 0);
#pragma nounroll
  for (; bytes - at >= kWordBytes; at += kWordBytes) Loop::template tile<1, false>(operands, at, 0);
  if (at < bytes) Loop::template tile<1, true>(operands, at, bytes - at);
}

}  // namespace tutti
