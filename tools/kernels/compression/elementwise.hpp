// Arithmetic on a tile. Like the codecs' kernels, these run on to the end of their last vector.
#pragma once

#include "four.hpp"

namespace tutti::compression {

template <class T>
void add_scaled(T* target, const T* source, uint32_t count, T factor) {
#pragma unroll 4
  for (uint32_t i = 0; i < count; i += 4) add_to(target + i, load<Four<T>>(source + i) * factor);
}

template <class T>
void divide(T* values, uint32_t count, T divisor) {
#pragma unroll 4
  for (uint32_t i = 0; i < count; i += 4) store(values + i, load<Four<T>>(values + i) / divisor);
}

// Zeroes each NaN and infinity, and returns whether there was any.
template <class T>
bool scrub(T* values, uint32_t count) {
  Four<Key<T>> all_finite = ~Four<Key<T>>{};
#pragma unroll 4
  for (uint32_t i = 0; i < count; i += 4) {
    Four<Key<T>> finite = keys_at(values + i) < Layout<T>::kInfinity;
    store(values + i, load<Four<Key<T>>>(values + i) & finite);
    all_finite &= finite;
  }
  return (all_finite[0] & all_finite[1] & all_finite[2] & all_finite[3]) == 0;
}

}  // namespace tutti::compression
