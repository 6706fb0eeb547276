// How each dtype is stored, and how it moves to and from its accumulator.
//
// A format reads a `Word` as `kParts` accumulators. Floats under 32 bits sit side by side in 32-bit words, and
// part k of a word is its k-th element: shifts alone separate and rejoin them, with no shuffle across lanes.
#pragma once

#include "lanes.hpp"

namespace tutti {

// A dtype that is its own accumulator.
template <class T, int Bytes>
struct Native {
  using Scalar = T;
  using Word = Lanes<T, Bytes>;
  using Accumulator = Word;
  static constexpr int kParts = 1;
  static TUTTI_INLINE Accumulator widen(Word word, int) { return word; }
  static TUTTI_INLINE Word narrow(Accumulator value, int) { return value; }
};

template <int Bytes>
struct Bf16 {
  using Scalar = float;
  using Word = Lanes<uint32_t, Bytes>;
  using Accumulator = Lanes<float, Bytes>;
  static constexpr int kParts = 2;

  static TUTTI_INLINE Accumulator widen(Word word, int part) {
    return bits_as<Accumulator>(part == 0 ? word << 16 : word >> 16 << 16);
  }

  static TUTTI_INLINE Word narrow(Accumulator value, int part) {
    Word bits = bits_as<Word>(value);
    // Adding just under half, plus the last kept bit, rounds to nearest even. A NaN is kept out of that sum, whose
    // carry could turn it into zero.
    Word rounded = value == value ? bits + 0x7fffu + (bits << 15 >> 31) : splat<Word>(~0u);
    return rounded >> 16 << (16 * part);
  }
};

// What a value past the largest finite one becomes.
enum class Overflow { kInfinite, kSaturateFinite, kSaturateAll };

template <int ExponentBits, int MantissaBits, Overflow OnOverflow, int Bytes>
struct SmallFloat {
  using Scalar = float;
  using Word = Lanes<uint32_t, Bytes>;
  using Accumulator = Lanes<float, Bytes>;
  using Signed = Lanes<int32_t, Bytes>;
  static constexpr int kWidth = 1 + ExponentBits + MantissaBits;
  static constexpr int kParts = 32 / kWidth;
  static constexpr bool kHasInfinity = OnOverflow != Overflow::kSaturateAll;
  static constexpr int kDropped = 23 - MantissaBits;
  static constexpr int32_t kRebias = (128 - (1 << (ExponentBits - 1))) << 23;
  static constexpr int32_t kSmallestNormal = kRebias + (1 << 23);  // as f32 bits
  static constexpr int32_t kNan = (1 << (kWidth - 1)) - 1;
  static constexpr int32_t kLargest = (kHasInfinity ? ((1 << ExponentBits) - 1) << MantissaBits : kNan) - 1;
  static constexpr int32_t kInfinity32 = 0x7f800000;

  static TUTTI_INLINE Accumulator widen(Word word, int part) {
    Word top = word << (32 - kWidth * (part + 1));
    Signed magnitude = bits_as<Signed>(top << 1 >> (33 - kWidth) << kDropped);
    Signed normal = magnitude + kRebias;
    // Read as a normal number, a subnormal x is (smallest + x) / 2. Undoing that gives the smaller value only for
    // subnormals, so a minimum picks the right one, and no f32 subnormal, slow on some processors, ever arises.
    Accumulator doubled = bits_as<Accumulator>(normal) + bits_as<Accumulator>(normal);
    Signed subnormal = bits_as<Signed>(doubled - bits_as<float>(kSmallestNormal));
    Signed finite = subnormal < normal ? subnormal : normal;
    Signed special = magnitude > (kLargest << kDropped) ? splat<Signed>(kInfinity32) : Signed{};
    return bits_as<Accumulator>(bits_as<Word>(finite | special) | (top >> 31 << 31));
  }

  static TUTTI_INLINE Word narrow(Accumulator value, int part) {
    Word bits = bits_as<Word>(value);
    Signed magnitude = bits_as<Signed>(bits << 1 >> 1);
    // Adding a power of two whose unit in the last place equals the target's makes the processor round to nearest even.
    // The sum's mantissa then counts those units, and the exponent counts the binades above the subnormals.
    Signed binade = magnitude & kInfinity32;
    binade = binade > kSmallestNormal ? binade : splat<Signed>(kSmallestNormal);
    binade =
        binade < kRebias + (1 << (23 + ExponentBits)) ? binade : splat<Signed>(kRebias + (1 << (23 + ExponentBits)));
    Signed anchor = binade + (kDropped << 23);
    Signed units = bits_as<Signed>(bits_as<Accumulator>(magnitude) + bits_as<Accumulator>(anchor)) - anchor;
    Signed code = ((binade - kSmallestNormal) >> kDropped) + units;
    constexpr int32_t kLimit = OnOverflow == Overflow::kInfinite ? kLargest + 1 : kLargest;
    code = code < kLimit ? code : splat<Signed>(kLimit);
    if constexpr (OnOverflow == Overflow::kSaturateFinite) code = magnitude == kInfinity32 ? code + 1 : code;
    code = magnitude > kInfinity32 ? splat<Signed>(kNan) : code;
    return (bits_as<Word>(code) | (bits >> 31 << (kWidth - 1))) << (kWidth * part);
  }
};

template <int Bytes>
using F16 = SmallFloat<5, 10, Overflow::kInfinite, Bytes>;
template <int Bytes>
using F8E4M3 = SmallFloat<4, 3, Overflow::kSaturateAll, Bytes>;
template <int Bytes>
using F8E5M2 = SmallFloat<5, 2, Overflow::kSaturateFinite, Bytes>;

}  // namespace tutti
