// A collective on the shared heap: announce the call, wait for the peers, compare descriptors, and move the data in one
// of three ways: inline, direct or staged.
//
// Nothing here waits for longer than it is told to. A call that cannot finish keeps its state in the seat and returns,
// and `resume` goes on from there.
#include "direct.hpp"
#include "inline.hpp"
#include "staged.hpp"

namespace tutti {
namespace {

// The most that a staged call moves before it returns to JavaScript, which can then let the event loop turn.
constexpr int32_t kBudgetBytes = 2 * 1024 * 1024;

TUTTI_INLINE auto rounds_of(const Seat& seat) {
  return [&seat](uint32_t member)
             __attribute__((always_inline)) -> const uint32_t& { return seat.slot_of(member).round; };
}

// Whether the last two words of the ranks' descriptors sum to zero, as they do when an allToAll's counts match.
__attribute__((noinline)) bool is_balanced(const Seat& seat) {
  uint32_t low = 0, high = 0;
  for (uint32_t member = 0; member < seat.size; member++) {
    const uint32_t* words = seat.slot_of(member).descriptor + kComparedWords;
    low += words[0], high += words[1];
  }
  return (low | high) == 0;
}

// Whether every rank has made the same call.
TUTTI_INLINE bool agree(const Seat& seat) {
  using Words = Lanes<uint32_t, kWordBytes>;
  static_assert(kComparedWords == 5);
  const uint32_t* own = seat.slots[seat.round & 1].descriptor;
  Words differs{};
  for (uint32_t member = 0; member < seat.size; member++) {
    const uint32_t* other = seat.slot_of(member).descriptor;
    differs |= (load<Words>(own) ^ load<Words>(other)) | (load<Words>(own + 1) ^ load<Words>(other + 1));
  }
  if (__builtin_wasm_any_true_v128(bits_as<Lanes<int8_t, kWordBytes>>(differs))) return false;
  return (seat.call.codes & kUnevenBit) == 0 || collective_of(seat.call.codes) != kAllToAll || is_balanced(seat);
}

// For the statistics: how many bytes of a buffer go to `peers` other ranks, or come from them.
TUTTI_INLINE double bytes_for(const Seat& seat, const double* starts, bool is_divided, uint32_t peers) {
  if ((seat.call.layout & kUneven) == 0 || peers == 0) return double(int64_t(seat.call.block * peers));
  return is_divided ? starts[seat.size] - (starts[seat.rank + 1] - starts[seat.rank]) : starts[1] * peers;
}

TUTTI_INLINE void count_traffic(Seat& seat) {
  const uint32_t layout = seat.call.layout, peers = seat.size - 1;
  uint32_t readers = peers, writers = peers;
  if (layout & (kFromRoot | kToRoot)) {
    const uint32_t at_root = seat.rank == seat.call.root ? peers : 0, elsewhere = seat.rank != seat.call.root;
    readers = layout & kFromRoot ? at_root : elsewhere, writers = layout & kFromRoot ? elsewhere : at_root;
  } else if (layout & kPrefixes) {
    readers = peers - seat.rank, writers = seat.rank;
  }
  seat.sent += bytes_for(seat, seat.input_starts, layout & kSplitsInput, readers);
  seat.received += bytes_for(seat, seat.output_starts, layout & kJoinsOutput, writers);
}

__attribute__((noinline)) void read_scalars(Seat& seat) {
  for (uint32_t member = 0; member < seat.size; member++)
    seat.scales[member] = load<uint64_t>(seat.slot_of(member).descriptor + kComparedWords);
}

__attribute__((noinline)) Status move(Seat& seat, int32_t spins) {
  Call& call = seat.call;
  if (call.phase == Phase::kAgreeing) {
    bool all_in_heap = true;
    for (uint32_t member = 0; member < seat.size; member++) {
      const auto& buffers = seat.slot_of(member).buffers;
      all_in_heap &= buffers.input != TUTTI_PLAIN && buffers.output != TUTTI_PLAIN;
      call.block = most(call.block, buffers.longest);
    }
    if (all_in_heap && call.block == 0) return kDone;
    if (all_in_heap) direct::begin(seat);
  }
  if (call.phase == Phase::kDirect) return direct::advance(seat, spins);
  // Only the rank's own thread may take a stage, or move one among its seats.
  if (seat.is_in_background()) return kWaiting;
  if (call.phase == Phase::kAgreeing) staged::begin(seat);
  return staged::advance(seat, spins, kBudgetBytes);
}

TUTTI_INLINE Status meet(Seat& seat, int32_t spins) {
  const Call& call = seat.call;
  if (!all_reach(seat, seat.round, spins, rounds_of(seat))) return kWaiting;
  if (!agree(seat)) return kMismatch;
  // Every peer has finished with the other slot. Prefetching its line now saves the next announcement a wait for it.
  reclaim(seat.slots[~seat.round & 1].round, seat.round - 1);
  if (call.method == kOnlyAgree) return kAgreed;
  if (op_of(call.codes) == OpName::k_preMulSum) read_scalars(seat);
  if (call.method == kSharedHeap) return move(seat, spins);
  inlined::reclaim_payload(seat);
  inlined::make_output(seat);
  return kDone;
}

__attribute__((noinline)) void show_buffers(Seat& seat, Slot& slot) {
  Call& call = seat.call;
  for (uint32_t block = 0; (call.layout & kUneven) && block < seat.size; block++) {
    const uint32_t in = block_for(call, block), out = block_from(call, block);
    const double longer =
        most(seat.input_starts[in + 1] - seat.input_starts[in], seat.output_starts[out + 1] - seat.output_starts[out]);
    call.block = most<uint64_t>(call.block, int64_t(longer));
  }
  if (call.input == TUTTI_PLAIN || call.output == TUTTI_PLAIN)
    staged::first_step(seat);
  else
    direct::clear(seat.shares[seat.round & 1]);
  slot.buffers = {call.input, call.output, call.block};
}

__attribute__((noinline)) void take_detail(Annotation& annotation, Slot& slot) {
  copy(slot.detail, annotation.detail, annotation.detail_bytes);
  annotation.detail_bytes = 0;
}

}  // namespace

// `codes` is the descriptor's first word, and `count` the elements of a block.
TUTTI_EXPORT(start)
Status start(Seat& seat, Method method, uint32_t codes, double count, uint32_t root, const uint8_t* input,
             uint8_t* output, int32_t spins) {
  Call& call = seat.call;
  // The phase stays `kRefused` if the seat is halted: a peer has failed, and a note that says so is on its way.
  call.phase = Phase::kRefused;
  Slot& slot = seat.slots[++seat.round & 1];
  if (observe(seat.halted) != 0) return kWaiting;
  const uint64_t elements = int64_t(count);
  const uint32_t layout = layout_of(codes);
  const uint64_t block = elements << log2_bytes(dtype_of(codes));
  if (method == kByLength)
    method = block * (layout & kSplitsInput ? seat.size : 1) <= seat.inline_bytes ? kInline : kSharedHeap;
  call.method = method, call.codes = codes, call.layout = layout, call.root = root;
  call.input = input, call.output = output, call.block = block;

  Annotation& annotation = seat.annotation;
  slot.detail_bytes = annotation.detail_bytes;
  if (annotation.detail_bytes > 0) take_detail(annotation, slot);
  if (method == kSharedHeap) show_buffers(seat, slot);
  if (method == kInline) inlined::load_payload(seat, slot);
  slot.descriptor[0] = codes;
  slot.descriptor[1] = elements;
  slot.descriptor[2] = root << 16 | elements >> 32;
  __builtin_memcpy(slot.descriptor + 3, annotation.words, sizeof annotation.words);
  __builtin_memset(annotation.words, 0, sizeof annotation.words);
  publish(slot.round, seat.round);
  call.phase = Phase::kAgreeing;
  // Counting here costs no time, as the announcement is still on its way to the peers.
  if (method != kOnlyAgree) count_traffic(seat);
  wake_if_last(seat, seat.round, rounds_of(seat));
  return meet(seat, spins);
}

TUTTI_EXPORT(resume) Status resume(Seat& seat, int32_t spins) {
  if (seat.call.phase == Phase::kRefused) return kWaiting;
  return seat.call.phase == Phase::kAgreeing ? meet(seat, spins) : move(seat, spins);
}

// Whether the call under way is one that the progress thread can finish, and long enough to be worth it.
TUTTI_EXPORT(needsHelp) bool needs_help(const Seat& seat) {
  return seat.call.phase == Phase::kDirect && direct::is_long(seat);
}

// Packs an array into a bucket, or unpacks it.
TUTTI_EXPORT(copyPiece) void copy_piece(uint8_t* target, const uint8_t* source, uint32_t bytes) {
  copy(target, source, bytes);
}

// Whether a member's own thread, or its progress thread, is working on a chunk or accessing a window, and so perhaps
// reading or writing this rank's memory.
TUTTI_EXPORT(isBusy) bool is_busy(const Seat& seat, uint32_t member, bool in_background) {
  const Seat& other = *seat.members[member].seat;
  if (direct::is_busy(other) && other.is_in_background() == in_background) return true;
  if (in_background) return false;
  Fence** writing = observe(other.writing);
  const Fence* fence = writing == nullptr ? nullptr : observe(*writing);
  return fence != nullptr && fence->voided == &other.voided;
}

// Readies the fencing of a busy member, after a halt. The signal must follow.
TUTTI_EXPORT(prepareFence) void prepare_fence(const Seat& seat, uint32_t member) {
  for (uint32_t each = 0; each < seat.size; each++) publish(seat.members[each].seat->voided, 1u);
  const Seat& other = *seat.members[member].seat;
  const Call& call = seat.call;
  // A window's fence already lists the window's parts. A member that is inside a chunk is in the same call as this
  // rank, so this rank's output is added to that member's fence.
  if (!direct::is_busy(other) || call.output == TUTTI_UNUSED) return;
  Range& range = other.fence->ranges[seat.rank];
  range.start = call.output;
  publish(range.bytes, uint32_t(start_of(call, seat.output_starts, call.layout & kJoinsOutput ? seat.size : 1)));
}

TUTTI_EXPORT(stageBytes) uint32_t stage_bytes() { return staged::kStageBytes; }

// Gives up the seat's stage if no rank is using it.
TUTTI_EXPORT(yieldStage) uint8_t* yield_stage(Seat& seat) {
  if (!staged::is_idle(seat)) return nullptr;
  uint8_t* stage = seat.stage;
  seat.stage = nullptr;
  return stage;
}

}  // namespace tutti
