// Copying cells by a table: the packing and unpacking of an exchange with neighbours. Core's `features/grids/copier.ts`
// writes the tables.
#pragma once

#include <tutti/lanes.hpp>

namespace tutti {

enum class CopyKind : uint32_t { kBox, kGather, kScatter };

// A box is up to three nested loops, the innermost first, around a run of adjacent bytes. A gather or a scatter copies
// `counts[0]` cells of `run` bytes, which are adjacent on one side and at `indices` on the other.
struct Copy {
  CopyKind kind;
  uint32_t bytes;
  uint8_t* to;
  const uint8_t* from;
  uint32_t run;
  const uint32_t* indices;
  uint32_t counts[3];
  uint32_t to_steps[3];
  uint32_t from_steps[3];
};

struct CopyTable {
  uint32_t count;
  Copy copies[];
};

template <uint32_t Bytes>
TUTTI_INLINE void copy_fixed(uint8_t* to, const uint8_t* from) {
  if constexpr (Bytes < 16) {
    __builtin_memcpy(to, from, Bytes);
  } else {
    typedef uint8_t Word __attribute__((vector_size(16), aligned(1)));
    TUTTI_UNROLL
    for (uint32_t at = 0; at < Bytes; at += 16)
      *reinterpret_cast<Word*>(to + at) = *reinterpret_cast<const Word*>(from + at);
  }
}

// Copies a run of at least `Bytes` in pieces of that length. The last piece overlaps the one before it.
template <uint32_t Bytes>
TUTTI_INLINE void copy_run(uint8_t* to, const uint8_t* from, uint32_t run) {
  const uint32_t last = run - Bytes;
  for (uint32_t at = 0; at < last; at += Bytes) copy_fixed<Bytes>(to + at, from + at);
  copy_fixed<Bytes>(to + last, from + last);
}

template <class CopyRun>
TUTTI_INLINE void each_run(const Copy& copy, CopyRun copy_one) {
  const uint32_t count = copy.counts[0], to_step = copy.to_steps[0], from_step = copy.from_steps[0];
  for (uint32_t k = 0; k != copy.counts[2]; k++) {
    for (uint32_t j = 0; j != copy.counts[1]; j++) {
      uint8_t* to = copy.to + k * copy.to_steps[2] + j * copy.to_steps[1];
      const uint8_t* from = copy.from + k * copy.from_steps[2] + j * copy.from_steps[1];
      for (uint32_t left = count; left != 0; left--, to += to_step, from += from_step) copy_one(to, from);
    }
  }
}

// `memory.copy` leaves WebAssembly for the C library, which pays only for runs longer than this.
constexpr uint32_t kLongestInlineRun = 1024;

#define EACH_RUN(call) \
  each_run(copy, [run](uint8_t* to, const uint8_t* from) __attribute__((always_inline)) { (void)run, call; })

TUTTI_INLINE void copy_box(const Copy& copy) {
  const uint32_t run = copy.run;
  if (run == 8) return EACH_RUN(copy_fixed<8>(to, from));
  if (run == 4) return EACH_RUN(copy_fixed<4>(to, from));
  if (run > kLongestInlineRun) return EACH_RUN(__builtin_memcpy(to, from, run));
  if (run >= 64) return EACH_RUN(copy_run<64>(to, from, run));
  if (run >= 16) return EACH_RUN(copy_run<16>(to, from, run));
  if (run >= 4) return EACH_RUN(copy_run<4>(to, from, run));
  EACH_RUN(copy_run<1>(to, from, run));
}

template <class Cell>
TUTTI_INLINE void copy_listed(const Copy& copy) {
  Cell* to = reinterpret_cast<Cell*>(copy.to);
  const Cell* from = reinterpret_cast<const Cell*>(copy.from);
  const uint32_t *index = copy.indices, *const end = index + copy.counts[0];
  if (copy.kind == CopyKind::kGather)
    while (index != end) *to++ = from[*index++];
  else
    while (index != end) to[*index++] = *from++;
}

__attribute__((noinline)) static void copy_cells(const Copy& copy) {
  if (copy.kind == CopyKind::kBox) return copy_box(copy);
  if (copy.run == 8) return copy_listed<uint64_t>(copy);
  if (copy.run == 4) return copy_listed<uint32_t>(copy);
  if (copy.run == 2) return copy_listed<uint16_t>(copy);
  copy_listed<uint8_t>(copy);
}

// A null table is empty.
TUTTI_INLINE void copy_all(const CopyTable* table) {
  for (uint32_t i = 0; table != nullptr && i != table->count; i++) copy_cells(table->copies[i]);
}

}  // namespace tutti
