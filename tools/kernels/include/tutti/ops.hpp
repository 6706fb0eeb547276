// The reductions, on accumulators. Compile with -ffp-contract=off: a fused multiply-add would change the bits.
#pragma once

#include "lanes.hpp"

namespace tutti {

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
TUTTI_OP(Prod, (a * b));
TUTTI_OP(And, (a & b));
TUTTI_OP(Or, a | b);
TUTTI_OP(Xor, a ^ b);
TUTTI_OP(IntegerMin, a < b ? a : b);
TUTTI_OP(IntegerMax, a > b ? a : b);
// IEEE 754-2019 minimum and maximum, which are Math.min and Math.max: NaN wins, and -0 is below +0.
TUTTI_OP(FloatMin, __builtin_elementwise_minimum(a, b));
TUTTI_OP(FloatMax, __builtin_elementwise_maximum(a, b));

#undef TUTTI_OP

struct Avg : Sum {
  static constexpr bool kDivides = true;
};

struct PreMulSum : Sum {
  static constexpr bool kScales = true;
};

}  // namespace tutti
