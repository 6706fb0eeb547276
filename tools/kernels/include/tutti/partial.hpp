// One word of a reduction under way: the rule ((x0 op x1) op x2) ..., rounded once.
#pragma once

#include "formats.hpp"
#include "ops.hpp"

namespace tutti {

template <class Format, class Reduction>
class Partial {
 public:
  using Word = typename Format::Word;
  using Scalar = typename Format::Scalar;
  using Accumulator = typename Format::Accumulator;

  TUTTI_INLINE void start(Word word, Scalar scale) {
    TUTTI_UNROLL
    for (int part = 0; part < Format::kParts; part++) parts_[part] = input(word, part, scale);
  }

  TUTTI_INLINE void add(Word word, Scalar scale) {
    TUTTI_UNROLL
    for (int part = 0; part < Format::kParts; part++) {
      parts_[part] = Reduction::combine(parts_[part], input(word, part, scale));
    }
  }

  // The unrounded total, for a reduction that goes on elsewhere.
  TUTTI_INLINE Accumulator& accumulator(int part) { return parts_[part]; }

  TUTTI_INLINE Word result(uint32_t ranks) const {
    Word word = output(0, ranks);
    if constexpr (Format::kParts > 1) {
      TUTTI_UNROLL
      for (int part = 1; part < Format::kParts; part++) word |= output(part, ranks);
    }
    return word;
  }

 private:
  static TUTTI_INLINE Accumulator input(Word word, int part, Scalar scale) {
    Accumulator value = Format::widen(word, part);
    if constexpr (Reduction::kScales) value = multiply(value, scale);
    return value;
  }

  TUTTI_INLINE Word output(int part, uint32_t ranks) const {
    Accumulator value = parts_[part];
    if constexpr (Reduction::kDivides) value = value / static_cast<Scalar>(ranks);
    return Format::narrow(value, part);
  }

  Accumulator parts_[Format::kParts];
};

}  // namespace tutti
