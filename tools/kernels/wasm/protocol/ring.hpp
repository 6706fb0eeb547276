// A ring carries cells from one rank to another, in order. A cell is an envelope and perhaps a payload.
//
// The receiver polls the first word of the next cell, so a short message is one cache line. The sender zeroes that word
// of the cell after each one that it publishes, where an old payload might otherwise pass for an envelope.
#pragma once

#include "seat.hpp"

namespace tutti {

constexpr uint32_t kReceipts = 16;

struct Ring {
  // The receiver advances `read` and `repaid`, and the sender reads them only when it runs out of room or of credit.
  alignas(kApart) uint32_t read;
  uint32_t repaid;
  uint32_t wants_room;
  // The receipts name the offers whose lent bytes the receiver's progress thread has copied. That thread cannot answer
  // with a cell, as the rank's own thread writes its rings without a lock.
  uint32_t receipts_written, receipts_read;
  uint32_t receipts[kReceipts];
  alignas(kApart) uint8_t cells[];
};

// An outbox holds a rank's rings to every member, in about a mebibyte.
TUTTI_INLINE uint32_t ring_bytes_for(uint32_t size) {
  return most(1024u, least(128u * 1024, 1u << (31 - __builtin_clz(1024 * 1024 / size))));
}

TUTTI_INLINE uint32_t outbox_bytes(const Seat& seat) { return seat.size * (sizeof(Ring) + seat.ring_bytes); }

TUTTI_INLINE Ring* ring_in(const Seat& seat, uint8_t* outbox, uint32_t receiver) {
  return reinterpret_cast<Ring*>(outbox + receiver * (sizeof(Ring) + seat.ring_bytes));
}

TUTTI_INLINE Cell* cell_at(const Seat& seat, Ring* ring, uint32_t position) {
  return reinterpret_cast<Cell*>(ring->cells + (position & (seat.ring_bytes - 1)));
}

// A payload shares the envelope's line if it fits, and otherwise starts on the next.
TUTTI_INLINE uint32_t payload_offset(uint32_t bytes) { return bytes > kLinePayloadBytes ? kLineBytes : sizeof(Cell); }
TUTTI_INLINE uint32_t cell_bytes(uint32_t bytes) { return round_up(payload_offset(bytes) + bytes, kLineBytes); }

// The longest payload of one cell. Such a cell fits an empty ring at any position, either before the end or after
// wrapping to the start.
TUTTI_INLINE uint32_t longest_payload(const Seat& seat) { return seat.ring_bytes / 2 - 2 * kLineBytes; }

}  // namespace tutti
