// A seat: one rank's part of one communicator in the heap. Peers read its first half. The second half is the rank's
// own, and holds the state of an unfinished call until JavaScript resumes it. The rank's thread and its progress thread
// take turns at its collectives, and never run them at once.
#pragma once

#include "../catalogue.hpp"
#include "fence.hpp"
#include "host.hpp"

namespace tutti {

constexpr uint32_t kDescriptorWords = 7;
constexpr uint32_t kComparedWords = 5;
constexpr uint32_t kDetailBytes = 240;
constexpr uint32_t kLinePayloadBytes = 32;
constexpr uint32_t kMostInlineBytes = 4096;
constexpr uint32_t kResultBytes = 2 * kMostInlineBytes;

// What a rank announces for one round. The round's number, the descriptor and a short payload arrive in one cache line.
// A longer payload keeps out of that line, which peers poll while it is written.
//
// Rounds alternate between two slots. That is safe because each round is a barrier: a rank that starts round n + 2 has
// seen everyone start round n + 1, so nobody is still reading what it wrote for round n.
struct alignas(kApart) Slot {
  uint32_t round;
  uint32_t descriptor[kDescriptorWords];
  union {
    uint8_t line_payload[kLinePayloadBytes];
    struct {
      const uint8_t* input;
      uint8_t* output;
      uint64_t longest;  // the bytes of the longest block that this rank knows of
    } buffers;
  };
  alignas(kApart) uint8_t payload[kMostInlineBytes];
  // Text about the call, which peers read only after a mismatch.
  alignas(kApart) uint32_t detail_bytes;
  uint8_t detail[kDetailBytes];
};

// The progress of one rank's share of a direct call (see direct.hpp).
struct alignas(kApart) Share {
  uint32_t claimed;
  // Twice the chunks that this rank has done, of any share, plus one while it is inside another.
  uint32_t progress;
};

struct Ring;

// What a rank keeps for each member of the communicator.
struct Member {
  Seat* seat;
  const uint32_t* asleep;
  uint32_t world_rank;
  // For the ring to this member: the bytes that this rank has written, and the bytes that the member was last seen to
  // have read. Then the credit spent on eager messages, and the credit that the member was last seen to have repaid.
  uint32_t written, seen_read, spent, seen_repaid;
  // The member's ring to this rank, once it has made one.
  Ring* inbound;
};

// A rank's progress through a direct call, and the operands of its kernel calls.
struct Worker {
  uint32_t shares_emptied;
  uint32_t chunks_done;
  const uint8_t** sources;
  uint8_t** targets;
};

// What JavaScript adds to the next call, where three integers do not describe it.
struct Annotation {
  uint32_t words[4];  // the last words of the descriptor
  uint32_t detail_bytes;
  uint8_t detail[kDetailBytes];
};

enum class Phase : uint32_t { kRefused, kAgreeing, kStaged, kDirect };
enum Method : uint32_t { kOnlyAgree, kInline, kSharedHeap, kByLength };
enum Status : uint32_t { kDone, kWaiting, kWorking, kAgreed, kMismatch };

// The call under way.
struct Call {
  Phase phase;
  Method method;
  uint32_t codes;  // the descriptor's first word
  uint32_t layout;
  uint32_t root;
  Kernel kernel;
  const uint8_t* input;
  uint8_t* output;
  uint64_t block;  // the bytes of a block, or of the longest
  // While waiting for all peers: every rank below this number is known to have arrived.
  uint32_t arrived;
  // `piece` is the bytes of a block that one staged step or direct chunk moves, `pieces` how many there are, and `step`
  // the next staged step.
  uint32_t piece, pieces, step;
  uint32_t share_bytes;
};

// The envelope of a message, as it lies in a ring.
struct Cell {
  uint32_t kind;
  uint32_t tag;
  uint32_t type;
  uint32_t bytes;  // of the payload that follows
  double count;
  uint32_t offer;
  const uint8_t* lent;
};

struct Seat {
  // These change rarely, so every rank keeps them in its cache.
  alignas(kApart) uint32_t halted;
  // Set once some rank has fenced a writer. That writer's chunk counts as done, although its writes were lost.
  uint32_t voided;
  uint32_t closed;
  uint32_t closers;  // how many ranks have closed, counted in the first seat only
  uint8_t* outbox;
  // The first of a list of blocks that peers may still read, and that the last rank to close frees.
  uint8_t* leftovers;
  // Set when some ring of the outbox may hold a receipt (see ring.hpp).
  uint32_t has_receipts;
  // The steps of staged calls that this rank has done. Every rank does the same number, so this serves as a barrier.
  alignas(kApart) uint32_t steps;
  uint8_t* stage;
  Share shares[2];
  Slot slots[2];

  alignas(kApart) uint32_t rank;
  uint32_t size;
  uint32_t round;
  uint32_t side;  // the side of the stage that the next call's first piece fills
  uint32_t inline_bytes;
  uint32_t ring_bytes;
  uint32_t next_sender;
  const Kernel* kernels;
  Member* members;
  uint64_t* scales;
  // The fence of direct calls, in which each failing peer lists its output. Each thread has a word that points to the
  // fence that it is inside. `writing` is the word of the rank's own thread, and `runner` is the word of whichever
  // thread is running the call.
  Fence* fence;
  Fence** writing;
  Fence** runner;
  // With counts: where each block of the input and of the output starts, in bytes, and where the last ends.
  double* input_starts;
  double* output_starts;
  Call call;
  Worker worker;
  // A copy of the cell that `peek` last found, and its sender.
  Cell head;
  uint32_t head_sender;
  uint64_t number;
  // The bytes of data that have gone to other ranks and come from them. Messages are counted apart, as the two
  // threads may be counting at once.
  double sent, received;
  double messages_sent, messages_received;
  Annotation annotation;
  alignas(kLineBytes) uint8_t short_input[kLinePayloadBytes];
  alignas(kLineBytes) uint8_t result[kResultBytes];

  TUTTI_INLINE bool is_in_background() const { return observe(runner) != writing; }
  TUTTI_INLINE Slot& slot_of(uint32_t member) const { return members[member].seat->slots[round & 1]; }
  TUTTI_INLINE Share& share_of(uint32_t member) const { return members[member].seat->shares[round & 1]; }
  TUTTI_INLINE uint32_t after(uint32_t member, uint32_t distance) const {
    return member + distance < size ? member + distance : member + distance - size;
  }
};

// No wake-up is lost: a sleeper sets its flag and then checks for news, and this rank publishes the news and then
// checks the flag.
TUTTI_INLINE void wake_if_asleep(const Member& member) {
  if (observe(*member.asleep) != 0) wake(member.world_rank);
}

TUTTI_INLINE void wake_others(const Seat& seat) {
  for (uint32_t member = 0; member < seat.size; member++)
    if (member != seat.rank) wake_if_asleep(seat.members[member]);
}

// Whether a counter of every peer reaches a value. A later call goes on from the first peer whose counter had not.
template <class CounterOf>
TUTTI_INLINE bool all_reach(Seat& seat, uint32_t value, int32_t spins, CounterOf counter_of) {
  uint32_t member = seat.call.arrived;
  while (member < seat.size && (member == seat.rank || reaches(counter_of(member), value, spins))) member++;
  seat.call.arrived = member;
  return member == seat.size;
}

// Call this after raising this rank's own counter. The rank that comes last sees all the others at its first check, and
// only that rank wakes them, so a sleeper wakes once however many ranks there are.
template <class CounterOf>
TUTTI_INLINE void wake_if_last(Seat& seat, uint32_t value, CounterOf counter_of) {
  seat.call.arrived = 0;
  if (all_reach(seat, value, 1, counter_of)) wake_others(seat);
}

}  // namespace tutti
