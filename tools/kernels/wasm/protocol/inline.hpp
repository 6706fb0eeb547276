// A collective whose data is short enough to travel in the slots. Each rank makes its own output from the slots, so the
// call needs no round but the agreement.
#pragma once

#include "layout.hpp"

namespace tutti::inlined {

TUTTI_INLINE uint32_t input_bytes(const Seat& seat) {
  return uint32_t(seat.call.block) * (seat.call.layout & kSplitsInput ? seat.size : 1);
}

TUTTI_INLINE uint8_t* payload_of(Slot& slot, uint32_t bytes) {
  return bytes > kLinePayloadBytes ? slot.payload : slot.line_payload;
}

// Copies the input into the slot, before the round is announced. Afterwards `call.input` is in the heap, even if the
// user's array is plain.
TUTTI_INLINE void load_payload(Seat& seat, Slot& slot) {
  Call& call = seat.call;
  const uint32_t bytes = input_bytes(seat);
  if (call.input == TUTTI_UNUSED || bytes == 0) return;
  uint8_t* payload = payload_of(slot, bytes);
  if (call.input == TUTTI_PLAIN) {
    // A short input goes by way of a private line. JavaScript copies so slowly that a polling peer would take the
    // slot's line away between two of its stores.
    uint8_t* destination = bytes > kLinePayloadBytes ? payload : seat.short_input;
    copy_in(destination, 0, bytes);
    call.input = destination;
  }
  if (call.input != payload) copy(payload, call.input, bytes);
}

// Prefetches the other slot's payload for writing, as the next call's is often about as long as this one's. The lines
// arrive while JavaScript runs.
TUTTI_INLINE void reclaim_payload(Seat& seat) {
  const uint32_t bytes = input_bytes(seat);
  if (bytes <= kLinePayloadBytes) return;
  uint8_t* payload = seat.slots[~seat.round & 1].payload;
  for (uint32_t at = 0; at < bytes; at += kLineBytes) reclaim(*reinterpret_cast<uint32_t*>(payload + at), 0);
}

TUTTI_INLINE void make_output(Seat& seat) {
  const Call& call = seat.call;
  const uint32_t block = call.block, first = first_source(call), end = end_source(seat, seat.rank);
  if (call.output == TUTTI_UNUSED || block == 0 || first == end) return;
  const uint32_t bytes = input_bytes(seat), within = block_for(call, seat.rank) * block;
  const uint32_t total = call.layout & kJoinsOutput ? block * seat.size : block;
  // One call of JavaScript for the whole of a plain output costs less than one for each block.
  const bool gathered = call.output == TUTTI_PLAIN && total <= kResultBytes && (call.layout & kFromRoot) == 0;
  uint8_t* output = gathered ? seat.result : call.output;
  Worker& worker = seat.worker;
  for (uint32_t member = first; member < end; member++) {
    const uint8_t* source = (member == seat.rank ? call.input : payload_of(seat.slot_of(member), bytes)) + within;
    if (call.layout & kReduces)
      worker.sources[member] = source;
    else
      write_array(output, block_from(call, member) * block, source, block);
  }
  if (call.layout & kReduces) {
    worker.targets[0] = output;
    kernel_of(seat, Kind::k_fold)(worker.sources, end, worker.targets, 1, seat.scales, seat.size, block);
  }
  if (gathered) copy_out(seat.result, 0, total);
}

}  // namespace tutti::inlined
