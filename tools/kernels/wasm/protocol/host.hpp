// What the protocol asks of JavaScript, and its access to shared memory.
//
// Threads share the memory and the heap owns all of it, so this code has no stack and no static data.
#pragma once

#include "../loops.hpp"

#define TUTTI_EXPORT(name) __attribute__((export_name(#name)))
#define TUTTI_IMPORT(name) __attribute__((import_module("env"), import_name(#name)))

namespace tutti {

struct Seat;

// The address of a plain array, which only JavaScript can reach.
#define TUTTI_PLAIN (static_cast<uint8_t*>(nullptr))

// Copy from the call's plain input, and to its plain output. Offsets are doubles, as a plain array may pass 4 GiB.
TUTTI_IMPORT(copyIn) void copy_in(uint8_t* target, double offset, uint32_t bytes);
TUTTI_IMPORT(copyOut) void copy_out(const uint8_t* source, double offset, uint32_t bytes);
// Wakes a rank. It is called only for one that is asleep.
TUTTI_IMPORT(wake) void wake(uint32_t world_rank);
// `take_stage` and `take_block` allocate from the heap, and throw when it is full.
TUTTI_IMPORT(takeStage) uint8_t* take_stage(Seat* seat);
TUTTI_IMPORT(takeBlock) uint8_t* take_block(uint32_t bytes);

constexpr uint32_t kLineBytes = 64;
// Words with different writers lie this far apart, as processors fetch cache lines in pairs.
constexpr uint32_t kApart = 128;

template <class T>
TUTTI_INLINE T observe(const T& word) {
  return __atomic_load_n(&word, __ATOMIC_SEQ_CST);
}

template <class T>
TUTTI_INLINE void publish(T& word, T value) {
  __atomic_store_n(&word, value, __ATOMIC_SEQ_CST);
}

// Prefetches a cache line for writing, by a plain store of a value that means nothing new. The store does not wait for
// the line, and the next real store finds it on this core.
TUTTI_INLINE void reclaim(uint32_t& word, uint32_t value) { *static_cast<volatile uint32_t*>(&word) = value; }

// Whether a counter, which may wrap, reaches a value. `spins`, here and throughout, is a spin count: how many times to
// check before giving up.
TUTTI_INLINE bool reaches(const uint32_t& counter, uint32_t value, int32_t spins) {
  while (int32_t(observe(counter) - value) < 0)
    if (--spins <= 0) return false;
  return true;
}

template <class T>
TUTTI_INLINE T least(T a, T b) {
  return a < b ? a : b;
}

template <class T>
TUTTI_INLINE T most(T a, T b) {
  return a > b ? a : b;
}

template <class T>
TUTTI_INLINE T round_up(T bytes, uint32_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

// Copies between ranges that do not overlap. Like a kernel, it may read 15 bytes past the source.
TUTTI_INLINE void copy(uint8_t* target, const uint8_t* source, uint32_t bytes) {
  using Word = Lanes<uint8_t, kWordBytes>;
  // memory.copy is a call of memmove, which pays only for longer data. On AMD processors it is also fifteen times
  // slower where the target lies just after the source within their pages.
  if (bytes > 512 && uint32_t(target - source - 1) % 4096 >= 31) return (void)__builtin_memcpy(target, source, bytes);
  uint32_t at = 0;
#pragma clang loop unroll(disable)
  for (; bytes - at >= kLineBytes; at += kLineBytes) {
    TUTTI_UNROLL
    for (uint32_t word = 0; word < kLineBytes; word += kWordBytes)
      store(target + at + word, load<Word>(source + at + word));
  }
#pragma clang loop unroll(disable)
  for (; bytes - at >= kWordBytes; at += kWordBytes) store(target + at, load<Word>(source + at));
  if (at < bytes) put<true>(target + at, load<Word>(source + at), bytes - at);
}

// `read_array` and `write_array` copy from and to the user's array, which is given as its address in the heap or as
// TUTTI_PLAIN.
TUTTI_INLINE void read_array(uint8_t* target, const uint8_t* array, uint64_t offset, uint32_t bytes) {
  if (bytes == 0) return;
  if (array == TUTTI_PLAIN) return copy_in(target, double(int64_t(offset)), bytes);
  copy(target, array + offset, bytes);
}

TUTTI_INLINE void write_array(uint8_t* array, uint64_t offset, const uint8_t* source, uint32_t bytes) {
  if (bytes == 0) return;
  if (array == TUTTI_PLAIN) return copy_out(source, double(int64_t(offset)), bytes);
  if (array + offset != source) copy(array + offset, source, bytes);
}

}  // namespace tutti
