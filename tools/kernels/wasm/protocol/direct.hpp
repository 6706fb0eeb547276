// A collective whose buffers are all in the heap. Any thread can reach them, so the data goes from the inputs to the
// outputs in one pass, with no copy between.
//
// The work is divided into a share for each rank, and each share into chunks. A rank does its own share first and then
// helps with the others', so a peer that is computing, or has no core, holds nobody up. In a reduction into one block,
// a rank's share is a slice of that block. In a gather it is the rank's input. Otherwise it is the rank's output, which
// the rank will then find in its cache.
#pragma once

#include "layout.hpp"

namespace tutti::direct {

// The bytes that one chunk reads, over all ranks. That is enough to hide the cost of claiming it, and little enough for
// a failing rank to wait for its end.
constexpr uint32_t kChunkBytes = 1024 * 1024;
constexpr uint32_t kLeastChunkBytes = 16 * 1024;

// Whether a call is long enough to return to JavaScript between chunks. A short one is never left half done, as this
// thread may go on to compute for a long time.
TUTTI_INLINE bool is_long(const Seat& seat) { return seat.call.share_bytes > kChunkBytes / seat.size; }

TUTTI_INLINE bool is_sliced(const Call& call) { return (call.layout & (kReduces | kSplitsInput)) == kReduces; }

// Resets this rank's share. It must run before the round is announced, after which a peer may claim from it.
TUTTI_INLINE void clear(Share& share) { share.claimed = share.progress = 0; }

// Divides the work, once the ranks agree.
TUTTI_INLINE void begin(Seat& seat) {
  Call& call = seat.call;
  const uint32_t block = call.block;
  if (call.layout & kReduces) call.kernel = kernel_of(seat, call.layout & kPrefixes ? Kind::k_scan : Kind::k_fold);
  call.share_bytes = is_sliced(call) ? round_up((block - 1) / seat.size + 1, kLineBytes) : block;
  call.piece = round_up(kChunkBytes / seat.size, kLineBytes);
  // With a root, some ranks have little or nothing of their own to copy. Shorter chunks let them take half of the rest.
  if (call.layout & kFromRoot) call.piece = least(call.piece, round_up(most(block / 16, kLeastChunkBytes), kLineBytes));
  call.pieces = (call.share_bytes - 1) / call.piece + 1;
  seat.worker.shares_emptied = seat.worker.chunks_done = 0;
  call.phase = Phase::kDirect;
}

TUTTI_INLINE const uint8_t* input_for(const Seat& seat, uint32_t source, uint32_t receiver) {
  const Call& call = seat.call;
  const double* starts = call.layout & kUneven ? seat.members[source].seat->input_starts : nullptr;
  return seat.slot_of(source).buffers.input + start_of(call, starts, block_for(call, receiver));
}

TUTTI_INLINE const double* output_starts_of(const Seat& seat, uint32_t receiver) {
  return seat.call.layout & kUneven ? seat.members[receiver].seat->output_starts : nullptr;
}

inline void fold_chunk(const Seat& seat, const Worker& worker, uint32_t share, uint32_t chunk) {
  const Call& call = seat.call;
  const bool sliced = is_sliced(call);
  const uint32_t within = chunk * call.piece;
  const uint64_t offset = within + (sliced ? uint64_t{share} * call.share_bytes : 0);
  const uint32_t bytes =
      bytes_within(call, output_starts_of(seat, share), 0, offset, least(call.piece, call.share_bytes - within));
  const uint32_t sources = end_source(seat, seat.size - 1);
  if (bytes == 0 || sources == 0) return;
  for (uint32_t member = 0; member < sources; member++)
    worker.sources[member] = input_for(seat, member, share) + offset;
  // An exclusive scan has one source fewer, and leaves rank 0 out.
  const bool to_all = sliced && (call.layout & kToRoot) == 0;
  const uint32_t first = to_all ? seat.size - sources : sliced ? call.root : share, targets = to_all ? sources : 1;
  for (uint32_t k = 0; k < targets; k++) worker.targets[k] = seat.slot_of(first + k).buffers.output + offset;
  call.kernel(worker.sources, sources, worker.targets, targets, seat.scales, seat.size, bytes);
}

inline void copy_chunk(const Seat& seat, uint32_t share, uint32_t chunk) {
  const Call& call = seat.call;
  const uint32_t receiver = call.layout & kToRoot ? call.root : share, offset = chunk * call.piece;
  uint8_t* output = seat.slot_of(receiver).buffers.output;
  if (output == TUTTI_UNUSED) return;
  const double* starts = output_starts_of(seat, receiver);
  const uint32_t first = call.layout & kFromRoot ? call.root : share;
  for (uint32_t distance = 0; distance < (call.layout & (kFromRoot | kToRoot) ? 1 : seat.size); distance++) {
    const uint32_t source = seat.after(first, distance), block = block_from(call, source);
    write_array(output, start_of(call, starts, block) + offset, input_for(seat, source, receiver) + offset,
                bytes_within(call, starts, block, offset, call.piece));
  }
}

// Does one chunk, and returns false after a halt. A worker marks itself busy and then checks for a halt; a failing rank
// sets the halt and then checks for busy workers. So either the worker stays out of that rank's buffers, or the rank
// waits for it or fences it.
TUTTI_INLINE bool attempt(Seat& seat, uint32_t share, uint32_t chunk) {
  Worker& worker = seat.worker;
  uint32_t& progress = seat.share_of(seat.rank).progress;
  *seat.runner = seat.fence;
  publish(progress, 2 * worker.chunks_done + 1);
  if (observe(seat.halted) == 0) {
    if (seat.call.layout & kReduces)
      fold_chunk(seat, worker, share, chunk);
    else
      copy_chunk(seat, share, chunk);
    worker.chunks_done++;
  }
  publish(progress, 2 * worker.chunks_done);
  *seat.runner = nullptr;
  if (observe(seat.halted) == 0) return true;
  unfence(seat.fence);
  return false;
}

TUTTI_INLINE bool is_finished(const Seat& seat, int32_t spins) {
  do {
    uint32_t done = 0;
    for (uint32_t member = 0; member < seat.size; member++) done += observe(seat.share_of(member).progress) >> 1;
    if (done == seat.size * seat.call.pieces) return true;
  } while ((spins -= seat.size) > 0);
  return false;
}

// Returns `kWorking` after one chunk of long work if there is another to claim, and `kWaiting` only when there is none.
inline Status advance(Seat& seat, int32_t spins) {
  Worker& worker = seat.worker;
  const uint32_t chunks = seat.call.pieces;
  bool worked = false, finished = false;
  for (; worker.shares_emptied < seat.size && !finished; worker.shares_emptied++) {
    const uint32_t share = seat.after(seat.rank, worker.shares_emptied);
    uint32_t& claimed = seat.share_of(share).claimed;
    // If each share is one chunk, its owner is best placed to do it, so wait a moment before taking a peer's. That only
    // reads the peer's cache line, and so does not take it away.
    if (worker.shares_emptied == 1 && chunks == 1 && (finished = is_finished(seat, spins))) break;
    while (observe(claimed) < chunks) {
      if (worked && is_long(seat)) return kWorking;
      const uint32_t chunk = __atomic_fetch_add(&claimed, 1, __ATOMIC_SEQ_CST);
      if (chunk >= chunks) break;
      worked = true;
      if (attempt(seat, share, chunk)) continue;
      worker.shares_emptied = seat.size;
      return wake_others(seat), kWaiting;
    }
  }
  if (!finished && !is_finished(seat, spins)) return kWaiting;
  // If a writer was fenced, the output is incomplete. The note that fails the communicator is on its way.
  if (observe(seat.voided) != 0) return kWaiting;
  if (worked) wake_others(seat);
  return kDone;
}

TUTTI_INLINE bool is_busy(const Seat& seat) {
  uint32_t busy = 0;
  for (const Share& share : seat.shares) busy |= observe(share.progress);
  return busy & 1;
}

}  // namespace tutti::direct
