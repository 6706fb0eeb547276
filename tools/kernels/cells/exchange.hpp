// An exchange with neighbours on a shared heap. Core's `features/grids/heap-path.ts` writes these structures.
//
// Two neighbours each send the other one message in every exchange, if only an empty one. A rank that begins exchange
// n + 2 has therefore seen its neighbour begin n + 1, and so finish n. That is why two buffers are enough, and why a
// message can always be packed at once.
//
// A message of long runs is lent instead: its receiver copies the cells straight from the sender's array. If the
// receiver stays away, the sender packs the message after all and goes on. So the receiver checks after its copy that
// the message is still lent, and otherwise takes the packed one.
//
// A rank writes only its own memory, so one that is paused or has failed can spoil nothing of another's.
#pragma once

#include "copies.hpp"

namespace tutti {

// What a rank tells one neighbour. Each word is the number of the last exchange in which it did that.
struct Signals {
  uint32_t lent;    // its own cells may be copied
  uint32_t packed;  // its message is in the buffer
  uint32_t taken;   // it has copied the cells that the neighbour lent
};

struct Neighbour {
  Signals* ours;
  const Signals* theirs;
  const uint32_t* asleep;
  uint32_t lends, borrows, has_buffer;
  // The buffers alternate, by the number of the exchange.
  const CopyTable *pack[2], *unpack[2];
  const CopyTable* take;
  // The last exchange whose message has arrived whole, and the last whose unpacking has begun.
  uint32_t received, unpacking;
  uint32_t next_copy;
};

struct Exchange {
  const uint32_t* halted;
  // The copies within this rank.
  const CopyTable* own;
  uint32_t count;
  uint32_t number;
  uint32_t next_own_copy;
  int32_t budget;
  uint32_t must_wake;
  Neighbour neighbours[];
};

// The first three match `Status` in core's backend/internal.ts. The last is added to one if a neighbour must be woken.
enum ExchangeStatus : uint32_t { kDone, kWaiting, kWorking, kMustWake = 8 };

// The most that one entry unpacks or takes before it returns to JavaScript, which can then let the event loop turn.
constexpr int32_t kBudgetBytes = 2 * 1024 * 1024;

TUTTI_INLINE uint32_t observe(const uint32_t& word) { return __atomic_load_n(&word, __ATOMIC_SEQ_CST); }

TUTTI_INLINE bool has_reached(const uint32_t& word, uint32_t number) { return int32_t(observe(word) - number) >= 0; }

// No wake-up is lost: a sleeper sets its flag and then checks for news, and this publishes news and then checks the
// flag.
TUTTI_INLINE void signal(Exchange& exchange, const Neighbour& neighbour, uint32_t& word) {
  __atomic_store_n(&word, exchange.number, __ATOMIC_SEQ_CST);
  if (observe(*neighbour.asleep) != 0) exchange.must_wake = kMustWake;
}

// Goes on with a table until the budget is spent. Returns whether the table is finished.
TUTTI_INLINE bool copy_some(Exchange& exchange, const CopyTable* table, uint32_t& next) {
  for (; table != nullptr && next != table->count; next++) {
    if (exchange.budget <= 0) return false;
    copy_cells(table->copies[next]);
    exchange.budget -= table->copies[next].bytes;
  }
  return true;
}

TUTTI_INLINE void pack(Exchange& exchange, const Neighbour& neighbour) {
  copy_all(neighbour.pack[exchange.number & 1]);
  signal(exchange, neighbour, neighbour.ours->packed);
}

// Returns whether the neighbour's message has arrived whole.
TUTTI_INLINE bool receive(Exchange& exchange, Neighbour& neighbour) {
  const uint32_t number = exchange.number;
  const Signals& theirs = *neighbour.theirs;
  if (!has_reached(theirs.packed, number)) {
    if (!neighbour.borrows || !has_reached(theirs.lent, number)) return false;
    if (!copy_some(exchange, neighbour.take, neighbour.next_copy)) return false;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (!has_reached(theirs.packed, number)) {
      signal(exchange, neighbour, neighbour.ours->taken);
      return true;
    }
  }
  if (neighbour.unpacking != number) neighbour.unpacking = number, neighbour.next_copy = 0;
  return copy_some(exchange, neighbour.unpack[number & 1], neighbour.next_copy);
}

TUTTI_INLINE bool is_still_lent(const Exchange& exchange, const Neighbour& neighbour) {
  return neighbour.lends && neighbour.ours->packed != exchange.number &&
         !has_reached(neighbour.theirs->taken, exchange.number);
}

// Whether the exchange waits for something that only this neighbour can do.
TUTTI_INLINE bool waits_for(const Exchange& exchange, const Neighbour& neighbour) {
  const Signals& theirs = *neighbour.theirs;
  const bool has_begun = has_reached(theirs.packed, exchange.number) || has_reached(theirs.lent, exchange.number);
  return !has_begun || is_still_lent(exchange, neighbour);
}

// With `stops_lending`, it packs what a neighbour that has begun the exchange has yet to take.
__attribute__((noinline)) static uint32_t resume_exchange(Exchange& exchange, int32_t spins, bool stops_lending) {
  exchange.budget = kBudgetBytes;
  bool is_done = false;
  while (observe(*exchange.halted) == 0) {
    is_done = copy_some(exchange, exchange.own, exchange.next_own_copy);
    for (uint32_t i = 0; i != exchange.count; i++) {
      Neighbour& neighbour = exchange.neighbours[i];
      if (neighbour.received != exchange.number && receive(exchange, neighbour)) neighbour.received = exchange.number;
      const bool has_received = neighbour.received == exchange.number;
      if (stops_lending && has_received && neighbour.has_buffer && is_still_lent(exchange, neighbour))
        pack(exchange, neighbour);
      is_done &= has_received && !is_still_lent(exchange, neighbour);
    }
    // A check of one neighbour takes about as long as eight of the spins that core counts in.
    spins -= 8 * exchange.count;
    if (is_done || spins <= 0 || exchange.budget <= 0 || exchange.must_wake) break;
  }
  // A rank halts the communicator before its program gets the arrays back, so all that was read is right if it has not.
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  const bool is_halted = observe(*exchange.halted) != 0;
  const uint32_t status = is_halted ? kWaiting : is_done ? kDone : exchange.budget < kBudgetBytes ? kWorking : kWaiting;
  const uint32_t must_wake = exchange.must_wake;
  exchange.must_wake = 0;
  return status | must_wake;
}

// Numbers wrap, so a word that stayed behind for 2^31 exchanges would seem to be ahead. A neighbour is at most one
// exchange behind, and takes no notice of a number older than that.
constexpr uint32_t kRefreshEvery = 1 << 20;

TUTTI_INLINE void refresh(const Exchange& exchange, Neighbour& neighbour) {
  const uint32_t old = exchange.number - 2;
  const auto raise = [old](uint32_t& word) __attribute__((always_inline)) {
    if (int32_t(word - old) < 0) __atomic_store_n(&word, old, __ATOMIC_SEQ_CST);
  };
  raise(neighbour.ours->lent), raise(neighbour.ours->packed), raise(neighbour.ours->taken), raise(neighbour.unpacking);
}

TUTTI_INLINE uint32_t begin_exchange(Exchange& exchange, int32_t spins) {
  exchange.number++;
  exchange.next_own_copy = 0;
  for (uint32_t i = 0; i != exchange.count; i++) {
    Neighbour& neighbour = exchange.neighbours[i];
    neighbour.next_copy = 0;
    if (exchange.number % kRefreshEvery == 0) refresh(exchange, neighbour);
    if (neighbour.lends)
      signal(exchange, neighbour, neighbour.ours->lent);
    else
      pack(exchange, neighbour);
  }
  return resume_exchange(exchange, spins, false);
}

}  // namespace tutti
