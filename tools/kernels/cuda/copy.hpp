// One GPU thread's share of a copy of many ranges, which packs buffers into a bucket or unpacks them.
#pragma once

#include "fold.hpp"

namespace tutti {

struct CopyArguments {
  // In device memory: for each range its source, its destination and its length in bytes.
  const uint64_t* table;
};

// The `threads` of one block share a range.
TUTTI_INLINE void copy_range(const CopyArguments& a, uint64_t range, uint64_t thread, uint64_t threads) {
  const uint64_t row = reinterpret_cast<uint64_t>(a.table + 3 * range);
  const uint64_t from = read<uint64_t>(row), to = read<uint64_t>(row + 8), bytes = read<uint64_t>(row + 16);
  // A load that is not aligned reaches into the 16 bytes on either side.
  const uint64_t margin = from % 16 == to % 16 ? 0 : 16;
  const uint64_t head = -to % 16 + margin;
  const uint64_t wide = bytes < head + margin ? 0 : (bytes - head - margin) / 16 * 16;
  using Unit = Vector<uint32_t, uint8_t>;
  for (uint64_t at = head + 16 * thread; at < head + wide; at += 16 * threads)
    write(to + at, bits_as<Unit::Bits>(Unit::load(from + at)));
  for (uint64_t i = thread; i < bytes - wide; i += threads) {
    const uint64_t at = i < head ? i : i + wide;
    write(to + at, read<uint8_t>(from + at));
  }
}

}  // namespace tutti
