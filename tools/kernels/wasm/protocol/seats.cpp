// Opening and closing a seat, and the addresses of the few fields that JavaScript reads or writes itself.
#include "layout.hpp"
#include "ring.hpp"

namespace tutti {

TUTTI_EXPORT(kernelTableBytes) uint32_t kernel_table_bytes() { return kKernels * sizeof(Kernel); }

#define KERNEL(kind, Loop, dtype, op, Format, Reduction) \
  table[kernel_index(Kind::k_##kind, DType::k_##dtype, OpName::k_##op)] = sweep<Loop<Format, Reduction>>;

TUTTI_EXPORT(listKernels)
void list_kernels(Kernel* table){ALL_KERNELS}

// The tables that follow a seat grow with the communicator.
TUTTI_EXPORT(seatBytes) uint32_t seat_bytes(uint32_t size) {
  return sizeof(Seat) + sizeof(Fence) +
         (size + 1) * (3 * sizeof(double) + sizeof(Range) + sizeof(Member) + 2 * sizeof(void*));
}

// Zeroes a seat. It must run before any peer is told of it.
TUTTI_EXPORT(formatSeat) void format_seat(Seat& seat) { __builtin_memset(&seat, 0, __builtin_offsetof(Seat, result)); }

TUTTI_EXPORT(openSeat)
void open_seat(Seat& seat, uint32_t rank, uint32_t size, const Kernel* kernels, Fence** writing) {
  seat.rank = rank, seat.size = size, seat.kernels = kernels;
  // Every rank reads every payload, so the total is what must stay small.
  seat.inline_bytes = most(kLineBytes, least(kMostInlineBytes, 2 * kMostInlineBytes / size));
  seat.ring_bytes = ring_bytes_for(size);
  seat.input_starts = reinterpret_cast<double*>(&seat + 1);
  seat.output_starts = seat.input_starts + size + 1;
  seat.scales = reinterpret_cast<uint64_t*>(seat.output_starts + size + 1);
  seat.fence = reinterpret_cast<Fence*>(seat.scales + size);
  seat.fence->voided = &seat.voided, seat.fence->count = size;
  __builtin_memset(seat.fence->ranges, 0, size * sizeof(Range));
  seat.runner = writing;
  publish(seat.writing, writing);
  seat.members = reinterpret_cast<Member*>(seat.fence->ranges + size);
  uint8_t** operands = reinterpret_cast<uint8_t**>(seat.members + size);
  seat.worker.sources = const_cast<const uint8_t**>(operands);
  seat.worker.targets = operands + size;
}

// The progress thread passes its own `writing` word when it takes the seat's collectives over, and null afterwards.
TUTTI_EXPORT(setRunner) void set_runner(Seat& seat, Fence** writing) {
  publish(seat.runner, writing == nullptr ? seat.writing : writing);
}

TUTTI_EXPORT(addMember)
void add_member(Seat& seat, uint32_t member, Seat* its_seat, const uint32_t* asleep, uint32_t world_rank) {
  seat.members[member] = {its_seat, asleep, world_rank, 0, 0, 0, 0, nullptr};
}

// Stops the communicator for good, on every rank.
TUTTI_EXPORT(halt) void halt(const Seat& seat) {
  for (uint32_t member = 0; member < seat.size; member++) publish(seat.members[member].seat->halted, 1u);
}

// Returns whether this rank is the last to close. Until then, peers may read its slots, its stage and its rings.
TUTTI_EXPORT(closeSeat) bool close_seat(Seat& seat) {
  const uint32_t size = seat.size;
  publish(seat.closed, 1u);
  return __atomic_add_fetch(&seat.members[0].seat->closers, 1, __ATOMIC_SEQ_CST) == size;
}

TUTTI_EXPORT(inlineBytesOf) uint32_t inline_bytes_of(const Seat& seat) { return seat.inline_bytes; }
TUTTI_EXPORT(haltedOf) uint32_t* halted_of(Seat& seat) { return &seat.halted; }
TUTTI_EXPORT(voidedOf) uint32_t* voided_of(Seat& seat) { return &seat.voided; }
TUTTI_EXPORT(trafficOf) double* traffic_of(Seat& seat) { return &seat.sent; }
TUTTI_EXPORT(stageOf) uint8_t* stage_of(const Seat& seat) { return seat.stage; }
TUTTI_EXPORT(outboxOf) uint8_t* outbox_of(const Seat& seat) { return seat.outbox; }
TUTTI_EXPORT(leftoversOf) uint8_t** leftovers_of(Seat& seat) { return &seat.leftovers; }
TUTTI_EXPORT(outboxBytes) uint32_t outbox_bytes_of(const Seat& seat) { return outbox_bytes(seat); }
TUTTI_EXPORT(numberOf) uint64_t* number_of(Seat& seat) { return &seat.number; }
TUTTI_EXPORT(annotationOf) Annotation* annotation_of(Seat& seat) { return &seat.annotation; }
TUTTI_EXPORT(startsOf) double* starts_of(const Seat& seat) { return seat.input_starts; }
TUTTI_EXPORT(headOf) Cell* head_of(Seat& seat) { return &seat.head; }

// The next three functions read what a member has announced in the current round.
TUTTI_EXPORT(hasArrived) bool has_arrived(const Seat& seat, uint32_t member) {
  return observe(seat.slot_of(member).round) == seat.round;
}
TUTTI_EXPORT(descriptorOf) uint32_t* descriptor_of(const Seat& seat, uint32_t member) {
  return seat.slot_of(member).descriptor;
}
TUTTI_EXPORT(detailOf) uint32_t* detail_of(const Seat& seat, uint32_t member) {
  return &seat.slot_of(member).detail_bytes;
}

}  // namespace tutti
