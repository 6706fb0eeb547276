// Reading and updating scattered cells of a table. A key is a cell's number, and has been checked.
#pragma once

#include <tutti/ops.hpp>

namespace tutti {

struct Swap {
  template <class V>
  static TUTTI_INLINE V combine(V, V b) {
    return b;
  }
};

// The table is a number and not a pointer, as it may start at 0 and span the whole heap.
template <class T>
TUTTI_INLINE T* cell_at(uint32_t table, uint32_t key) {
  return reinterpret_cast<T*>(table + key * sizeof(T));
}

// A core overlaps only one or two cache misses of atomics, but dozens of plain loads. WebAssembly has no prefetch
// instruction, so this loads the cells of the next few keys. It returns the key at which it stopped.
__attribute__((noinline)) inline const uint32_t* prefetch(uint32_t table, const uint32_t* keys, const uint32_t* end,
                                                          uint32_t width) {
  if (end - keys > 256) end = keys + 256;
  for (; keys != end; ++keys) static_cast<void>(*reinterpret_cast<const volatile uint32_t*>(table + *keys * width));
  return end;
}

// Returns the cell's previous bits.
template <class Bits, class T, class Op>
TUTTI_INLINE Bits update_atomically(Bits* cell, Bits operand) {
  if constexpr (__is_same(Op, Sum) && __is_same(T, Bits)) {
    return __atomic_fetch_add(cell, operand, __ATOMIC_SEQ_CST);
  } else if constexpr (__is_same(Op, Swap)) {
    return __atomic_exchange_n(cell, operand, __ATOMIC_SEQ_CST);
  } else {
    for (Bits seen = __atomic_load_n(cell, __ATOMIC_SEQ_CST);;) {
      const Bits next = bits_as<Bits>(Op::combine(bits_as<T>(seen), bits_as<T>(operand)));
      // An update that changes nothing, as most of `min` and `or` do, leaves the line shared among the cores.
      if (next == seen || __atomic_compare_exchange_n(cell, &seen, next, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        return seen;
    }
  }
}

// Applies the operands in order. They lie `step` bytes apart, or all keys share one if `step` is 0. `previous` may be
// null, and may be the same memory as the operands.
template <class Bits, class T, class Op>
TUTTI_INLINE void update(uint32_t table, const uint32_t* keys, uint32_t count, const uint8_t* operands, uint32_t step,
                         Bits* previous, bool is_shared) {
  const uint32_t* const end = keys + count;
  if (sizeof(T) >= 4 && is_shared) {
    while (keys != end) {
      for (const uint32_t* const fetched = prefetch(table, keys, end, sizeof(T)); keys != fetched;
           ++keys, operands += step) {
        const Bits held =
            update_atomically<Bits, T, Op>(cell_at<Bits>(table, *keys), *reinterpret_cast<const Bits*>(operands));
        if (previous) *previous++ = held;
      }
    }
    return;
  }
  for (; keys != end; ++keys, operands += step) {
    T* const cell = cell_at<T>(table, *keys);
    const T operand = *reinterpret_cast<const T*>(operands);
    if (previous) {
      const T held = *cell;
      *cell = Op::combine(held, operand);
      *previous++ = bits_as<Bits>(held);
    } else {
      *cell = Op::combine(*cell, operand);
    }
  }
}

template <class Bits>
TUTTI_INLINE void gather(uint32_t table, const uint32_t* keys, uint32_t count, Bits* out) {
  for (const uint32_t* const end = keys + count; keys != end; ++keys) *out++ = *cell_at<Bits>(table, *keys);
}

// Lists the cells from `first` on that no longer hold `*blank`, and returns how many there are.
template <class Bits>
TUTTI_INLINE uint32_t list_changed(const Bits* table, uint32_t first, uint32_t count, const Bits* blank, uint32_t* keys,
                                   Bits* values) {
  const Bits unchanged = *blank;
  uint32_t listed = 0;
  for (uint32_t key = first; key != first + count; ++key) {
    const Bits value = table[key];
    keys[listed] = key;
    values[listed] = value;
    listed += value != unchanged;
  }
  return listed;
}

}  // namespace tutti
