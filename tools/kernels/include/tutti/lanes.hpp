// Values that are either one number or a SIMD vector of them, so that the arithmetic is written once for both.
#pragma once

#include <stdint.h>

#define TUTTI_INLINE inline __attribute__((always_inline))
#ifdef __clang__
#define TUTTI_UNROLL _Pragma("unroll")
#else
#define TUTTI_UNROLL _Pragma("GCC unroll 16")
#endif

namespace tutti {

// `Lanes<T, Bytes>` is a vector of T that fills `Bytes`, or a plain T where `Bytes` is 0.
template <class T, int Bytes>
struct LanesOf {
  typedef T type __attribute__((vector_size(Bytes)));
};
template <class T>
struct LanesOf<T, 0> {
  using type = T;
};
template <class T, int Bytes>
using Lanes = typename LanesOf<T, Bytes>::type;

// Unsigned integers that fill as many bytes as a float, a double or a vector does.
template <class V, int Bytes>
struct BitsOf : LanesOf<uint32_t, Bytes> {};
template <>
struct BitsOf<float, 4> : LanesOf<uint32_t, 0> {};
template <>
struct BitsOf<double, 8> : LanesOf<uint64_t, 0> {};

template <class To, class From>
TUTTI_INLINE To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

// Subtracting zero fills every lane and, unlike adding it, keeps -0.
template <class V, class T>
TUTTI_INLINE V splat(T value) {
  return value - V{};
}

}  // namespace tutti
