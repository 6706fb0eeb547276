// The kernels of distributed arrays, grids, `shuffle` and a window's `accumulate`. Core's `windows/kernels.ts` declares
// them.
#include "exchange.hpp"
#include "keys.hpp"
#include "rows.hpp"
#include "updates.hpp"

namespace tutti {

#define EXPORT(name) __attribute__((export_name(#name)))

#define UPDATE(name, Bits, T, Op)                                                                         \
  EXPORT(name)                                                                                            \
  void name(uint32_t table, const uint32_t* keys, uint32_t count, const uint8_t* operands, uint32_t step, \
            Bits* previous, bool is_shared) {                                                             \
    update<Bits, T, Op>(table, keys, count, operands, step, previous, is_shared);                         \
  }

// Reading and storing depend only on the width.
#define MOVES(bits)                                                                                \
  UPDATE(swap_u##bits, uint##bits##_t, uint##bits##_t, Swap)                                       \
  EXPORT(get_u##bits)                                                                              \
  void get_u##bits(uint32_t table, const uint32_t* keys, uint32_t count, const uint8_t*, uint32_t, \
                   uint##bits##_t* out, bool) {                                                    \
    gather(table, keys, count, out);                                                               \
  }

// Signed integers differ from unsigned ones only in `min` and `max`.
#define ARITHMETIC(bits, Bits, Signed, Float)                                                                        \
  UPDATE(add_u##bits, Bits, Bits, Sum)                                                                               \
  UPDATE(prod_u##bits, Bits, Bits, Prod)                                                                             \
  UPDATE(and_u##bits, Bits, Bits, And)                                                                               \
  UPDATE(or_u##bits, Bits, Bits, Or)                                                                                 \
  UPDATE(xor_u##bits, Bits, Bits, Xor)                                                                               \
  UPDATE(min_u##bits, Bits, Bits, IntegerMin)                                                                        \
  UPDATE(max_u##bits, Bits, Bits, IntegerMax)                                                                        \
  UPDATE(min_i##bits, Bits, Signed, IntegerMin)                                                                      \
  UPDATE(max_i##bits, Bits, Signed, IntegerMax)                                                                      \
  UPDATE(add_f##bits, Bits, Float, Sum)                                                                              \
  UPDATE(prod_f##bits, Bits, Float, Prod)                                                                            \
  UPDATE(min_f##bits, Bits, Float, FloatMin)                                                                         \
  UPDATE(max_f##bits, Bits, Float, FloatMax)                                                                         \
  EXPORT(listChanged##bits)                                                                                          \
  uint32_t list_changed_##bits(const Bits* table, uint32_t first, uint32_t count, const Bits* blank, uint32_t* keys, \
                               Bits* values) {                                                                       \
    return list_changed(table, first, count, blank, keys, values);                                                   \
  }

MOVES(8)
MOVES(16)
MOVES(32)
MOVES(64)
ARITHMETIC(32, uint32_t, int32_t, float)
ARITHMETIC(64, uint64_t, int64_t, double)

// Keys have 32 bits in an array of up to 2^31 cells, and 64 in a longer one, for which `multiplier` is 0.

EXPORT(checkWords) bool check_32(const uint32_t* indices, uint32_t count, uint32_t limit, uint32_t* keys) {
  return check_words(indices, count, limit, keys);
}

EXPORT(checkLong) bool check_64(const uint64_t* indices, uint32_t count, double limit, bool is_float, void* keys) {
  const uint64_t end = limit;
  return end > 1u << 31 ? check_long(indices, count, end, is_float, static_cast<uint64_t*>(keys))
                        : check_long(indices, count, end, is_float, static_cast<uint32_t*>(keys));
}

EXPORT(countUp) void count_up(uint32_t first, uint32_t count, uint32_t stride, uint32_t* keys) {
  for (const uint32_t* const end = keys + count; keys != end; first += stride) *keys++ = first;
}

EXPORT(findRepeats)
uint32_t repeats(const uint32_t* keys, uint32_t count, uint16_t* cache, uint32_t* distinct, uint32_t* positions) {
  return find_repeats(keys, count, cache, distinct, positions);
}

EXPORT(fillBins)
uint32_t bins(const uint32_t* keys, uint32_t count, const void* operands, uint32_t step, uint32_t shift,
              uint32_t capacity, uint32_t* fills, uint32_t* bin_keys, void* bin_operands) {
  const auto fill = [&]<class Bits>(Bits* to) {
    return fill_bins(keys, count, static_cast<const Bits*>(operands), shift, capacity, fills, bin_keys, to);
  };
  return step == 0   ? fill(bin_operands)
         : step == 4 ? fill(static_cast<uint32_t*>(bin_operands))
                     : fill(static_cast<uint64_t*>(bin_operands));
}

EXPORT(locate)
void locate_any(const void* keys, uint32_t count, uint32_t divisor, uint32_t multiplier, uint32_t shift, bool is_cyclic,
                const uint32_t* ranks, uint32_t* cells) {
  if (multiplier == 0)
    return locate(static_cast<const uint64_t*>(keys), count, LongDivisor{divisor}, is_cyclic, ranks, cells);
  locate(static_cast<const uint32_t*>(keys), count, ShortDivisor{divisor, multiplier, shift}, is_cyclic, ranks, cells);
}

EXPORT(locateInFew)
void locate_few(const uint32_t* keys, uint32_t count, uint32_t block, const uint32_t* ranks, uint32_t* cells) {
  locate_in_few(keys, count, block, ranks, cells);
}

EXPORT(countOwners)
void count_any(const void* keys, uint32_t count, uint32_t divisor, uint32_t multiplier, uint32_t shift, bool is_cyclic,
               uint32_t* ranks, uint32_t* offsets, uint32_t* positions) {
  if (multiplier == 0)
    return count_owners(static_cast<const uint64_t*>(keys), count, LongDivisor{divisor}, is_cyclic, ranks, offsets,
                        positions);
  count_owners(static_cast<const uint32_t*>(keys), count, ShortDivisor{divisor, multiplier, shift}, is_cyclic, ranks,
               offsets, positions);
}

EXPORT(sortByOwner)
void sort(const uint32_t* offsets, uint32_t count, const uint32_t* ranks, uint32_t* positions, uint32_t* sorted) {
  sort_by_owner(offsets, count, ranks, positions, sorted);
}

EXPORT(countRows) bool tally(uint32_t* ranks, uint32_t count, uint32_t size, uint32_t* counters, uint32_t* counts) {
  return count_rows(ranks, count, size, counters, counts);
}

EXPORT(orderRows)
void order(const uint32_t* ranks, uint32_t count, uint32_t size, uint32_t* counters, const v128_t* set_bits,
           uint16_t* order) {
  order_rows(ranks, count, size, counters, set_bits, order);
}

EXPORT(pickRows) void pick(const void* column, uint32_t width, const uint16_t* order, uint32_t count, void* sorted) {
  const auto as = [&]<class Bits>(Bits* to) { pick_rows(static_cast<const Bits*>(column), order, count, to); };
  if (width == 8) return as(static_cast<uint64_t*>(sorted));
  if (width == 4) return as(static_cast<uint32_t*>(sorted));
  if (width == 2) return as(static_cast<uint16_t*>(sorted));
  if (width == 1) return as(static_cast<uint8_t*>(sorted));
  pick_wide_rows(static_cast<const uint8_t*>(column), width, order, count, static_cast<uint8_t*>(sorted));
}

EXPORT(copyAll) void export_copy_all(const CopyTable* table) { copy_all(table); }
EXPORT(beginExchange) uint32_t export_begin(Exchange& exchange, int32_t spins) {
  return begin_exchange(exchange, spins);
}

EXPORT(resumeExchange) uint32_t export_resume(Exchange& exchange, int32_t spins, bool stops_lending) {
  return resume_exchange(exchange, spins, stops_lending);
}

EXPORT(waitsFor) bool export_waits_for(const Exchange& exchange, uint32_t neighbour) {
  return waits_for(exchange, exchange.neighbours[neighbour]);
}

}  // namespace tutti
