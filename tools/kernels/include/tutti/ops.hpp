// The reductions, on accumulators. Compile with -ffp-contract=off: a fused multiply-add would change the bits.
#pragma once

#include "lanes.hpp"

namespace tutti {

// A lone 16-bit number is promoted to int, whose overflow is undefined. A vector's lanes are not.
template <class V, class T>
TUTTI_INLINE V multiply(V a, T b) {
  if constexpr (sizeof(V) < sizeof(int)) {
    return static_cast<V>(uint32_t{a} * b);
  } else {
    return a * b;
  }
}

// IEEE 754-2019 minimum and maximum, which are Math.min and Math.max: NaN wins, and -0 is below +0.
template <bool Least, class V>
TUTTI_INLINE V extreme(V a, V b) {
#ifdef __wasm__
  // WebAssembly's own min and max take eight x86 instructions, mostly to give a NaN its payload. Instead, compare both
  // ways round and combine the bits. The two results are the same number, or the two zeros, or a NaN and the other
  // operand, whose bitwise or is a NaN.
  using Bits = typename BitsOf<V, sizeof(V)>::type;
  Bits x = bits_as<Bits>((Least ? b < a : a < b) ? b : a), y = bits_as<Bits>((Least ? a < b : b < a) ? a : b);
  return Least ? bits_as<V>(x | y) : bits_as<V>(x | y) - bits_as<V>(x ^ y);
#else
  // Equal numbers differ at most in the sign of zero, which their bits settle.
  using Bits = typename BitsOf<V, sizeof(V)>::type;
  Bits x = bits_as<Bits>(a), y = bits_as<Bits>(b);
  V ordered = a == b ? bits_as<V>(Least ? x | y : x & y) : (Least ? a < b : a > b) ? a : b;
  return a != a ? a : ordered;
#endif
}

struct Op {
  static constexpr bool kScales = false;   // each input is first multiplied by its rank's scalar
  static constexpr bool kDivides = false;  // the result is divided by the number of ranks
};

#define TUTTI_OP(Name, expression)            \
  struct Name : Op {                          \
    template <class V>                        \
    static TUTTI_INLINE V combine(V a, V b) { \
      return expression;                      \
    }                                         \
  }

// Sums and products of integers run on the unsigned type, where wrapping is defined.
TUTTI_OP(Sum, a + b);
TUTTI_OP(Prod, multiply(a, b));
TUTTI_OP(And, (a & b));
TUTTI_OP(Or, a | b);
TUTTI_OP(Xor, a ^ b);
TUTTI_OP(IntegerMin, a < b ? a : b);
TUTTI_OP(IntegerMax, a > b ? a : b);
TUTTI_OP(FloatMin, extreme<true>(a, b));
TUTTI_OP(FloatMax, extreme<false>(a, b));

#undef TUTTI_OP

struct Avg : Sum {
  static constexpr bool kDivides = true;
};

struct PreMulSum : Sum {
  static constexpr bool kScales = true;
};

}  // namespace tutti
