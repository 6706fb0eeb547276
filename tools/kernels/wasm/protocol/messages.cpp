// Messages on the shared heap. A short one travels in its cell while the sender has credit left. Any other sends an
// offer, which lends the data's address if that is in the heap. JavaScript matches envelopes with receives.
#include "layout.hpp"
#include "ring.hpp"

namespace tutti {

// These match `Cell` in core's backend/internal.ts, which says what each means. Core never sees a skip, which pads the
// end of a ring.
enum CellKind : uint32_t { kEmpty, kEager, kOpening, kOffer, kLoan, kPart, kAccept, kTaken, kSkip };

namespace {

constexpr uint32_t kEagerBytes = 32 * 1024;
constexpr uint32_t kLentAtOnceBytes = 1024 * 1024;
constexpr uint32_t kCreditBytes = 1024 * 1024;
// What an envelope counts for against the credit, so that empty messages are bounded too.
constexpr uint32_t kEnvelopeBytes = 256;

// Any type past the dtypes is a serialised object, whose count is in bytes.
TUTTI_INLINE double length_of(uint32_t type, double count) {
  return type > uint32_t(DType::k_f8e5m2) ? count : count * (1 << log2_bytes(DType(type)));
}

__attribute__((noinline)) void make_outbox(Seat& seat) {
  uint8_t* outbox = take_block(outbox_bytes(seat));
  for (uint32_t member = 0; member < seat.size; member++) {
    Ring* ring = ring_in(seat, outbox, member);
    ring->read = ring->repaid = ring->wants_room = cell_at(seat, ring, 0)->kind = 0;
    ring->receipts_written = ring->receipts_read = 0;
  }
  publish(seat.outbox, outbox);
}

TUTTI_INLINE Ring* ring_to(Seat& seat, uint32_t to) {
  if (seat.outbox == nullptr) make_outbox(seat);
  return ring_in(seat, seat.outbox, to);
}

// Whether `bytes` fit in a ring, along with the first word of the next cell. If not, asks the receiver to wake this
// rank once the receiver has taken a cell.
TUTTI_INLINE bool has_room(const Seat& seat, Member& member, Ring* ring, uint32_t bytes) {
  const auto fits = [&]() __attribute__((always_inline)) {
    return member.written + bytes + kLineBytes - member.seen_read <= seat.ring_bytes;
  };
  if (fits()) return true;
  member.seen_read = observe(ring->read);
  if (fits()) return true;
  publish(ring->wants_room, 1u);
  member.seen_read = observe(ring->read);
  return fits();
}

TUTTI_INLINE void commit(const Seat& seat, Member& member, Ring* ring, CellKind kind, uint32_t bytes) {
  Cell* cell = cell_at(seat, ring, member.written);
  member.written += bytes;
  cell_at(seat, ring, member.written)->kind = kEmpty;
  publish(cell->kind, uint32_t{kind});
  wake_if_asleep(member);
}

TUTTI_INLINE bool push(Seat& seat, uint32_t to, CellKind kind, uint32_t tag, uint32_t type, double count,
                       uint32_t offer, const uint8_t* data, uint64_t offset, uint32_t bytes) {
  Member& member = seat.members[to];
  Ring* ring = ring_to(seat, to);
  const uint32_t size = cell_bytes(bytes), before_end = seat.ring_bytes - (member.written & (seat.ring_bytes - 1));
  if (size > before_end) {
    if (!has_room(seat, member, ring, before_end)) return false;
    commit(seat, member, ring, kSkip, before_end);
  }
  if (!has_room(seat, member, ring, size)) return false;
  Cell* cell = cell_at(seat, ring, member.written);
  read_array(reinterpret_cast<uint8_t*>(cell) + payload_offset(bytes), data, offset, bytes);
  cell->tag = tag, cell->type = type, cell->bytes = bytes, cell->count = count, cell->offer = offer, cell->lent = data;
  commit(seat, member, ring, kind, size);
  return true;
}

TUTTI_INLINE void release(const Member& sender, uint32_t bytes) {
  Ring* ring = sender.inbound;
  publish(ring->read, ring->read + bytes);
  if (observe(ring->wants_room) == 0) return;
  publish(ring->wants_room, 0u);
  wake_if_asleep(sender);
}

TUTTI_INLINE uint32_t first_cell(Seat& seat, uint32_t from) {
  Member& sender = seat.members[from];
  if (sender.inbound == nullptr) {
    uint8_t* outbox = observe(sender.seat->outbox);
    if (outbox == nullptr) return kEmpty;
    sender.inbound = ring_in(seat, outbox, seat.rank);
  }
  for (;;) {
    const uint32_t read = sender.inbound->read;
    const Cell* cell = cell_at(seat, sender.inbound, read);
    const uint32_t kind = observe(cell->kind);
    if (kind == kEmpty) return kEmpty;
    if (kind != kSkip) return seat.head = *cell, seat.head_sender = from, kind;
    release(sender, seat.ring_bytes - (read & (seat.ring_bytes - 1)));
  }
}

}  // namespace

// False once some rank has failed or the member has closed. The note that says so is then on its way.
TUTTI_EXPORT(isOpen) bool is_open(const Seat& seat, uint32_t member) {
  return (observe(seat.halted) | observe(seat.members[member].seat->closed)) == 0;
}

// Returns the kind of cell that it has sent, or `kEmpty` if the ring is full. If `offer` is 0, the message has no
// number to be fetched by, so it is sent only if it fits one cell and its receiver is still open.
TUTTI_EXPORT(send)
CellKind send(Seat& seat, uint32_t to, uint32_t tag, uint32_t type, double count, uint32_t offer, const uint8_t* data) {
  Member& member = seat.members[to];
  const double length = length_of(type, count);
  const uint32_t bytes = length <= kEagerBytes ? int32_t(length) : kCreditBytes, cost = bytes + kEnvelopeBytes;
  if (bytes <= kEagerBytes && member.spent + cost - member.seen_repaid > kCreditBytes)
    member.seen_repaid = observe(ring_to(seat, to)->repaid);
  const bool eager = member.spent + cost - member.seen_repaid <= kCreditBytes;
  const CellKind kind = eager                 ? (bytes <= longest_payload(seat) ? kEager : kOpening)
                        : data == TUTTI_PLAIN ? kOffer
                                              : kLoan;
  if (offer == 0 && (kind != kEager || !is_open(seat, to))) return kEmpty;
  if (!push(seat, to, kind, tag, type, count, offer, data, 0, kind == kEager ? bytes : 0)) return kEmpty;
  if (eager) member.spent += cost;
  if (to != seat.rank) seat.messages_sent += length;
  return kind;
}

// Sends the next part of what is `left` of a message. Returns its length, or 0 if the ring is full. Several parts fit a
// ring, so the receiver copies one out while the sender copies the next in.
TUTTI_EXPORT(sendPart) uint32_t send_part(Seat& seat, uint32_t to, const uint8_t* data, double offset, double left) {
  const uint32_t bytes = int32_t(least<double>(left, seat.ring_bytes / 4 - kLineBytes));
  return push(seat, to, kPart, 0, 0, 0, 0, data, int64_t(offset), bytes) ? bytes : 0;
}

TUTTI_EXPORT(reply) bool reply(Seat& seat, uint32_t to, CellKind kind, uint32_t offer) {
  return push(seat, to, kind, 0, 0, 0, offer, nullptr, 0, 0);
}

// Checks for a cell from one rank or, if `from` is negative, from each in turn. Returns the cell's kind, and copies the
// cell to `head`.
TUTTI_EXPORT(peek) uint32_t peek(Seat& seat, int32_t from, int32_t spins) {
  const uint32_t senders = from < 0 ? seat.size : 1;
  do {
    for (uint32_t turn = 0; turn < senders; turn++) {
      if (from < 0) seat.next_sender = seat.after(seat.next_sender, 1);
      if (const uint32_t kind = first_cell(seat, from < 0 ? seat.next_sender : from)) return kind;
    }
  } while ((spins -= 2 * senders) > 0);  // checking a ring takes twice as long as checking a counter
  return kEmpty;
}

// Returns the credit for a message of `bytes` to its sender.
TUTTI_EXPORT(repay) void repay(Seat& seat, uint32_t from, uint32_t bytes) {
  seat.members[from].inbound->repaid += bytes + kEnvelopeBytes;
}

// Removes the cell that `peek` found, and copies its payload to an array.
TUTTI_EXPORT(take) void take(Seat& seat, uint8_t* array, double offset, bool repays) {
  const Member& sender = seat.members[seat.head_sender];
  const uint32_t bytes = seat.head.bytes;
  const Cell* cell = cell_at(seat, sender.inbound, sender.inbound->read);
  write_array(array, int64_t(offset), reinterpret_cast<const uint8_t*>(cell) + payload_offset(bytes), bytes);
  if (seat.head.kind <= kLoan && seat.head_sender != seat.rank)
    seat.messages_received += length_of(seat.head.type, seat.head.count);
  if (repays) repay(seat, seat.head_sender, bytes);
  release(sender, cell_bytes(bytes));
}

// Copies part of a lent message. A failing sender halts every seat before its user gets the buffer back, so the bytes
// are right if this returns true.
TUTTI_EXPORT(copyLent)
bool copy_lent(const Seat& seat, const uint8_t* lent, uint8_t* array, double offset, uint32_t bytes) {
  write_array(array, int64_t(offset), lent + int64_t(offset), bytes);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  return observe(seat.halted) == 0;
}

// Takes the first cell if it is a message that matches, fits and can be copied at once, and returns its count.
// Otherwise it returns the cell's kind with its bits inverted. A negative `from` or `tag` matches any.
TUTTI_EXPORT(receive)
int32_t receive(Seat& seat, int32_t from, int32_t tag, uint32_t type, double room, uint8_t* out, bool takes_loan,
                int32_t spins) {
  const uint32_t kind = peek(seat, from, spins);
  const Cell& head = seat.head;
  if (kind != kEager && !(kind == kLoan && takes_loan)) return ~kind;
  if ((tag >= 0 && head.tag != uint32_t(tag)) || head.type != type || head.count > room) return ~kind;
  if (kind == kLoan) {
    const double length = length_of(type, head.count);
    if (length > kLentAtOnceBytes || !copy_lent(seat, head.lent, out, 0, int32_t(length))) return ~kind;
    if (!reply(seat, seat.head_sender, kTaken, head.offer)) return ~kind;
  }
  take(seat, out, 0, kind == kEager);
  return int32_t(head.count);
}

// How far the progress thread has read ahead in a ring, and the cell that it found there.
struct Preview {
  Cell cell;
  uint32_t read, position;
};

// Shows the progress thread the cells from one rank in their order, and leaves them in the ring. Returns `kEmpty` after
// the last cell, and also once the rank's own thread has taken any, since the sender may then be writing over them.
TUTTI_EXPORT(preview) uint32_t preview(const Seat& seat, uint32_t from, Preview& seen, bool is_first) {
  uint8_t* outbox = observe(seat.members[from].seat->outbox);
  if (outbox == nullptr) return kEmpty;
  Ring* ring = ring_in(seat, outbox, seat.rank);
  if (is_first) seen.position = seen.read = observe(ring->read);
  for (;;) {
    const Cell* cell = cell_at(seat, ring, seen.position);
    const uint32_t kind = observe(cell->kind);
    seen.cell = *cell;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (kind == kEmpty || observe(ring->read) != seen.read) return kEmpty;
    if (kind != kSkip) return seen.position += cell_bytes(seen.cell.bytes), kind;
    seen.position += seat.ring_bytes - (seen.position & (seat.ring_bytes - 1));
  }
}

TUTTI_EXPORT(messageBytes) double message_bytes(uint32_t type, double count) { return length_of(type, count); }

// The progress thread tells a sender that it has copied a lent message. Returns false if there is no room to say so.
TUTTI_EXPORT(giveReceipt) bool give_receipt(const Seat& seat, uint32_t from, uint32_t offer) {
  const Member& sender = seat.members[from];
  Ring* ring = ring_in(seat, observe(sender.seat->outbox), seat.rank);
  if (ring->receipts_written - observe(ring->receipts_read) == kReceipts) return false;
  ring->receipts[ring->receipts_written % kReceipts] = offer;
  publish(ring->receipts_written, ring->receipts_written + 1);
  publish(sender.seat->has_receipts, 1u);
  wake_if_asleep(sender);
  return true;
}

// Returns the offer that a receipt names, or 0 if there is none.
TUTTI_EXPORT(takeReceipt) uint32_t take_receipt(Seat& seat) {
  if (observe(seat.has_receipts) == 0) return 0;
  publish(seat.has_receipts, 0u);
  for (uint32_t member = 0; member < seat.size; member++) {
    Ring* ring = ring_in(seat, seat.outbox, member);
    if (observe(ring->receipts_written) == ring->receipts_read) continue;
    const uint32_t offer = ring->receipts[ring->receipts_read % kReceipts];
    publish(ring->receipts_read, ring->receipts_read + 1);
    publish(seat.has_receipts, 1u);
    return offer;
  }
  return 0;
}

}  // namespace tutti
