// One GPU thread's share of a fold.
//
// A thread reads all sources at an offset before it writes there, so a target may be a source.
#pragma once

#include "tutti/partial.hpp"

namespace tutti {

// The arguments of every fold kernel.
struct FoldArguments {
  // In device memory: the address of each source, each source's scalar in the accumulator's type, then each target.
  const uint64_t* table;
  uint64_t bytes;
  // Bytes `head` up to `head + 16 * vectors` go 16 at a time, and the rest an element at a time. Where that run is not
  // aligned to 16 in some source, at least 16 bytes must lie on either side of it.
  uint64_t head;
  uint64_t vectors;
  uint32_t source_count;
  uint32_t target_count;
  uint32_t ranks;
  // Target k gets the reduction of sources 0 to k. Otherwise every target gets that of all sources.
  uint32_t prefixes;
};

// A table is written by a kernel, from its arguments, which orders it on the stream and needs no pinned memory.
struct TableArguments {
  static constexpr uint32_t kWords = 62;
  uint64_t* table;
  uint64_t count;
  uint64_t words[kWords];
};

#ifdef __NVPTX__
#define TUTTI_GLOBAL __attribute__((address_space(1)))
#else
#define TUTTI_GLOBAL
#endif

template <class T>
TUTTI_INLINE T read(uint64_t address) {
  return *reinterpret_cast<const TUTTI_GLOBAL T*>(address);
}

template <class T>
TUTTI_INLINE void write(uint64_t address, T value) {
  *reinterpret_cast<TUTTI_GLOBAL T*>(address) = value;
}

template <int Bytes>
struct Unsigned : LanesOf<uint64_t, 0> {};
template <>
struct Unsigned<4> : LanesOf<uint32_t, 0> {};
template <>
struct Unsigned<2> : LanesOf<uint16_t, 0> {};

// Sixteen bytes, moved by one instruction where they are aligned.
template <class Word, class Element>
struct Vector {
  using Bits = Lanes<uint32_t, 16>;
  using Halves = Lanes<uint64_t, 16>;
  static constexpr int kWords = 16 / sizeof(Word);
  Word words[kWords];

  // Bytes that straddle a boundary are cut out of the aligned vectors on both sides. The second of those is the next
  // thread's first, so it comes from the cache.
  static TUTTI_INLINE Vector load(uint64_t address) {
    const uint32_t shift = address % 16;
    if (shift == 0) return bits_as<Vector>(read<Bits>(address));
    const Halves low = read<Halves>(address - shift), high = read<Halves>(address - shift + 16);
    const bool far = shift >= 8;
    const uint64_t a = far ? low[1] : low[0], b = far ? high[0] : low[1], c = far ? high[1] : high[0];
    const uint32_t bits = 8 * (shift % 8);
    return bits_as<Vector>(Halves{a >> bits | b << 1 << (63 - bits), b >> bits | c << 1 << (63 - bits)});
  }

  // Unaligned bytes are stored an element at a time, because the aligned vectors around them belong partly to other
  // threads.
  TUTTI_INLINE void store(uint64_t address) const {
    if (address % 16 == 0) return write(address, bits_as<Bits>(*this));
    // Each branch uses the fewest registers for its element width, because the kernel's register count also limits the
    // aligned stores above.
    if constexpr (sizeof(Element) == 1) {
      uint64_t low = bits_as<Halves>(*this)[0], high = bits_as<Halves>(*this)[1];
      for (uint32_t at = 0; at < 8; at++, low >>= 8, high >>= 8) {
        write<uint8_t>(address + at, low);
        write<uint8_t>(address + 8 + at, high);
      }
    } else {
      using Stored = typename Unsigned<sizeof(Element)>::type;
      const auto elements = bits_as<Lanes<Stored, 16>>(*this);
      TUTTI_UNROLL
      for (uint32_t i = 0; i < 16 / sizeof(Stored); i++) write<Stored>(address + i * sizeof(Stored), elements[i]);
    }
  }
};

// One element, which is the lowest part of its word.
template <class Word, class Element>
struct Single {
  static constexpr int kWords = 1;
  Word words[kWords];

  static TUTTI_INLINE Single load(uint64_t address) { return {{read<Element>(address)}}; }
  TUTTI_INLINE void store(uint64_t address) const { write(address, static_cast<Element>(words[0])); }
};

template <class Format, class Reduction, class Unit>
TUTTI_INLINE void fold_at(const FoldArguments& a, uint64_t at) {
  using Scalar = typename Format::Scalar;
  const uint64_t sources = reinterpret_cast<uint64_t>(a.table);
  const uint64_t scales = sources + 8 * uint64_t{a.source_count};
  const uint64_t targets = scales + 8 * uint64_t{a.source_count};
  Partial<Format, Reduction> partials[Unit::kWords];

  const Unit first = Unit::load(read<uint64_t>(sources) + at);
  TUTTI_UNROLL
  for (int w = 0; w < Unit::kWords; w++) partials[w].start(first.words[w], read<Scalar>(scales));
  for (uint32_t k = 1, written = 0;; k++) {
    const bool last = k == a.source_count;
    // Source k is read before prefix k - 1 is written: an exclusive scan in place writes over it.
    Unit unit;
    if (!last) unit = Unit::load(read<uint64_t>(sources + 8 * k) + at);
    if (last || a.prefixes) {
      Unit result;
      TUTTI_UNROLL
      for (int w = 0; w < Unit::kWords; w++) result.words[w] = partials[w].result(a.ranks);
      do result.store(read<uint64_t>(targets + 8 * written) + at);
      while (++written < a.target_count && last);
    }
    if (last) return;
    TUTTI_UNROLL
    for (int w = 0; w < Unit::kWords; w++) partials[w].add(unit.words[w], read<Scalar>(scales + 8 * k));
  }
}

template <class Format, class Reduction, class Element>
TUTTI_INLINE void fold(const FoldArguments& a, uint64_t thread, uint64_t threads) {
  using Word = typename Format::Word;
  for (uint64_t i = thread; i < a.vectors; i += threads)
    fold_at<Format, Reduction, Vector<Word, Element>>(a, a.head + 16 * i);
  const uint64_t rest = a.bytes - 16 * a.vectors;
  for (uint64_t at = thread * sizeof(Element); at < rest; at += threads * sizeof(Element)) {
    fold_at<Format, Reduction, Single<Word, Element>>(a, at < a.head ? at : at + 16 * a.vectors);
  }
}

template <class T>
using Plain = Native<T, 0>;

// Calls KERNEL(dtype, op, Format, Reduction, Element) for each fold kernel. Signed integers share the unsigned
// kernels but for min and max, and the bitwise ops of all integers are those of u8.
#define TUTTI_INTEGER_KERNELS(KERNEL, bits)                                    \
  KERNEL(u##bits, sum, Plain<uint##bits##_t>, Sum, uint##bits##_t)             \
  KERNEL(u##bits, prod, Plain<uint##bits##_t>, Prod, uint##bits##_t)           \
  KERNEL(u##bits, preMulSum, Plain<uint##bits##_t>, PreMulSum, uint##bits##_t) \
  KERNEL(u##bits, min, Plain<uint##bits##_t>, IntegerMin, uint##bits##_t)      \
  KERNEL(u##bits, max, Plain<uint##bits##_t>, IntegerMax, uint##bits##_t)      \
  KERNEL(i##bits, min, Plain<int##bits##_t>, IntegerMin, int##bits##_t)        \
  KERNEL(i##bits, max, Plain<int##bits##_t>, IntegerMax, int##bits##_t)

#define TUTTI_FLOAT_KERNELS(KERNEL, dtype, Format, Element) \
  KERNEL(dtype, sum, Format, Sum, Element)                  \
  KERNEL(dtype, prod, Format, Prod, Element)                \
  KERNEL(dtype, preMulSum, Format, PreMulSum, Element)      \
  KERNEL(dtype, min, Format, FloatMin, Element)             \
  KERNEL(dtype, max, Format, FloatMax, Element)             \
  KERNEL(dtype, avg, Format, Avg, Element)

#define TUTTI_FOLD_KERNELS(KERNEL)                        \
  TUTTI_INTEGER_KERNELS(KERNEL, 8)                        \
  TUTTI_INTEGER_KERNELS(KERNEL, 16)                       \
  TUTTI_INTEGER_KERNELS(KERNEL, 32)                       \
  TUTTI_INTEGER_KERNELS(KERNEL, 64)                       \
  KERNEL(u8, and, Plain<uint32_t>, And, uint8_t)          \
  KERNEL(u8, or, Plain<uint32_t>, Or, uint8_t)            \
  KERNEL(u8, xor, Plain<uint32_t>, Xor, uint8_t)          \
  TUTTI_FLOAT_KERNELS(KERNEL, f32, Plain<float>, float)   \
  TUTTI_FLOAT_KERNELS(KERNEL, f64, Plain<double>, double) \
  TUTTI_FLOAT_KERNELS(KERNEL, f16, F16<0>, uint16_t)      \
  TUTTI_FLOAT_KERNELS(KERNEL, bf16, Bf16<0>, uint16_t)    \
  TUTTI_FLOAT_KERNELS(KERNEL, f8e4m3, F8E4M3<0>, uint8_t) \
  TUTTI_FLOAT_KERNELS(KERNEL, f8e5m2, F8E5M2<0>, uint8_t)

}  // namespace tutti
