// Four floats or four doubles at a time, so that each kernel is written once for both.
#pragma once

#include <tutti/lanes.hpp>

namespace tutti::compression {

template <class T>
using Four = Lanes<T, 4 * sizeof(T)>;

template <class T>
struct Layout;
template <>
struct Layout<float> {
  using Key = int32_t;
  static constexpr Key kMagnitude = INT32_MAX;
  static constexpr Key kInfinity = 0x7f800000;
  static constexpr float kRounder = 0x1.8p23f;
};
template <>
struct Layout<double> {
  using Key = int64_t;
  static constexpr Key kMagnitude = INT64_MAX;
  static constexpr Key kInfinity = 0x7ff0000000000000;
  static constexpr double kRounder = 0x1.8p52;
};

// A float's bits without its sign. Keys order as magnitudes do, with infinity and then NaN at the top.
template <class T>
using Key = typename Layout<T>::Key;

template <class V>
TUTTI_INLINE V load(const void* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
TUTTI_INLINE void store(void* to, V value) {
  __builtin_memcpy(to, &value, sizeof value);
}

template <class T>
TUTTI_INLINE Key<T> key_at(const T* from) {
  return load<Key<T>>(from) & Layout<T>::kMagnitude;
}

template <class T>
TUTTI_INLINE Four<Key<T>> keys_at(const T* from) {
  return load<Four<Key<T>>>(from) & Layout<T>::kMagnitude;
}

template <class T>
TUTTI_INLINE void add_to(T* target, Four<T> value) {
  store(target, load<Four<T>>(target) + value);
}

template <class T, class V>
TUTTI_INLINE Four<T> convert(V value) {
  return __builtin_convertvector(value, Four<T>);
}

}  // namespace tutti::compression
