// A fold of narrow floats that can stop and go on elsewhere, its running total staying in f32.
//
// For each word of the narrow type, the total holds that word's accumulators, in an order that only this kernel knows.
#pragma once

#include "loops.hpp"

namespace tutti {

// The operand after the sources is the total so far, or null. The new total goes to the first target. If that is null,
// the narrowed result goes to the second.
template <class Format, class Reduction>
TUTTI_INLINE void carry(const Operands& o, uint32_t bytes) {
  using Word = typename Format::Word;
  using Scalar = typename Format::Scalar;
  using Accumulator = typename Format::Accumulator;
  const uint8_t* from = o.sources[o.source_count];
  uint8_t* const total = o.targets[0];
  uint8_t* const result = o.targets[1];
#pragma nounroll
  for (uint32_t at = 0; at < bytes; at += kWordBytes) {
    const uint32_t wide = at * Format::kParts;
    Partial<Format, Reduction> partial;
    if (from == nullptr) {
      partial.start(load<Word>(o.sources[0] + at), load<Scalar>(o.scales));
    } else {
#pragma unroll
      for (int p = 0; p < Format::kParts; p++) partial.accumulator(p) = load<Accumulator>(from + wide + p * kWordBytes);
    }
#pragma nounroll
    for (uint32_t k = from == nullptr ? 1 : 0; k < o.source_count; k++) {
      partial.add(load<Word>(o.sources[k] + at), load<Scalar>(o.scales + k));
    }
    if (total != nullptr) {
#pragma unroll
      for (int p = 0; p < Format::kParts; p++) store(total + wide + p * kWordBytes, partial.accumulator(p));
    } else {
      const Word word = partial.result(o.ranks);
      if (bytes - at >= kWordBytes)
        store(result + at, word);
      else
        put<true>(result + at, word, bytes - at);
    }
  }
}

}  // namespace tutti
