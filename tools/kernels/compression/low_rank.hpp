// Products of some rows of a matrix with two thin factors. Vector k of `left` has an entry for each row, and starts
// at k * stride; vector k of `right` has one for each column. Sums run in a fixed order, so every machine agrees.
#pragma once

#include "four.hpp"

namespace tutti::compression {

template <class T>
TUTTI_INLINE T dot(const T* a, const T* b, uint32_t count) {
  Four<T> even{}, odd{};
  uint32_t i = 0;
  for (; i + 8 <= count; i += 8) {
    even += load<Four<T>>(a + i) * load<Four<T>>(b + i);
    odd += load<Four<T>>(a + i + 4) * load<Four<T>>(b + i + 4);
  }
  even += odd;
  T sum = (even[0] + even[1]) + (even[2] + even[3]);
  for (; i < count; i++) sum += a[i] * b[i];
  return sum;
}

template <class T>
TUTTI_INLINE void add_multiple(T* target, const T* source, uint32_t count, T factor) {
  uint32_t i = 0;
#pragma unroll 2
  for (; i + 4 <= count; i += 4) add_to(target + i, load<Four<T>>(source + i) * factor);
#pragma clang loop vectorize(disable)
  for (; i < count; i++) target[i] += source[i] * factor;
}

enum class Product { kLeft, kRight, kAdd, kSubtract };

template <Product Which, class T>
void multiply(T* matrix, T* left, T* right, uint32_t rows, uint32_t columns, uint32_t rank, uint32_t stride) {
  for (uint32_t row = 0; row < rows; row++, matrix += columns) {
    for (uint32_t k = 0; k < rank; k++) {
      T& weight = left[k * stride + row];
      T* vector = right + k * columns;
      if constexpr (Which == Product::kLeft) weight = dot(matrix, vector, columns);
      if constexpr (Which == Product::kRight) add_multiple(vector, matrix, columns, weight);
      if constexpr (Which == Product::kAdd) add_multiple(matrix, vector, columns, weight);
      if constexpr (Which == Product::kSubtract) add_multiple(matrix, vector, columns, -weight);
    }
  }
}

}  // namespace tutti::compression
