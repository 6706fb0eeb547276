// A collective in which some rank has a plain array, which only its own thread can reach.
//
// Each rank copies its input through its stage, a staging buffer in the heap, one piece at a time. So memory is bounded
// and the copies stay in cache. Step k fills piece k and empties piece k - 1, with a barrier between steps. A sliced
// allreduce has a phase between those two, in which each rank folds one slice of the piece. So three pieces are in use
// at once, and a stage has three parts, its sides.
#pragma once

#include "layout.hpp"

namespace tutti::staged {

constexpr uint32_t kSides = 3;
constexpr uint32_t kSideBytes = 128 * 1024;
// After the sides comes a tile: private room in which a rank folds what comes from a plain array or goes to one.
constexpr uint32_t kStageBytes = (kSides + 1) * kSideBytes;
// Above this, an allreduce gains more from sharing out the fold than it loses to one more step.
constexpr uint32_t kSlicedBytes = 24 * 1024;

TUTTI_INLINE bool is_sliced(const Seat& seat) {
  return collective_of(seat.call.codes) == kAllReduce && seat.call.block * seat.size > kSlicedBytes;
}

TUTTI_INLINE uint8_t* side_of(const Seat& seat, uint32_t member, uint32_t piece) {
  return seat.members[member].seat->stage + (seat.side + piece) % kSides * kSideBytes;
}

TUTTI_INLINE uint8_t* tile_of(const Seat& seat) { return seat.stage + kSides * kSideBytes; }

TUTTI_INLINE uint32_t slice_start(const Seat& seat, uint32_t member, uint32_t bytes) {
  return least(bytes, member * round_up((bytes + seat.size - 1) / seat.size, kLineBytes));
}

// Where a rank leaves its slice of the result: over a peer's input, whose cache lines it has just fetched. Writing to
// its own stage would make a second set of lines move between the two caches.
TUTTI_INLINE uint8_t* results_of(const Seat& seat, uint32_t member, uint32_t piece) {
  return side_of(seat, seat.after(member, 1), piece);
}

inline void fill(const Seat& seat, uint32_t piece) {
  const Call& call = seat.call;
  if (call.input == TUTTI_UNUSED) return;
  const uint64_t offset = uint64_t{piece} * call.piece;
  uint8_t* side = side_of(seat, seat.rank, piece);
  if (is_sliced(seat)) {
    // Peers need every slice but this rank's own.
    const uint32_t bytes = bytes_within(call, nullptr, 0, offset, call.piece);
    const uint32_t start = slice_start(seat, seat.rank, bytes), end = slice_start(seat, seat.rank + 1, bytes);
    read_array(side, call.input, offset, start);
    return read_array(side + end, call.input, offset + end, bytes - end);
  }
  for (uint32_t block = 0; block < (call.layout & kSplitsInput ? seat.size : 1); block++) {
    read_array(side + block * call.piece, call.input, start_of(call, seat.input_starts, block) + offset,
               bytes_within(call, seat.input_starts, block, offset, call.piece));
  }
}

inline void fold_slice(Seat& seat, uint32_t piece) {
  const Call& call = seat.call;
  const uint64_t offset = uint64_t{piece} * call.piece;
  const uint32_t whole = bytes_within(call, nullptr, 0, offset, call.piece);
  const uint32_t start = slice_start(seat, seat.rank, whole), bytes = slice_start(seat, seat.rank + 1, whole) - start;
  if (bytes == 0) return;
  Worker& worker = seat.worker;
  for (uint32_t member = 0; member < seat.size; member++) worker.sources[member] = side_of(seat, member, piece) + start;
  if (call.input == TUTTI_PLAIN) read_array(tile_of(seat), call.input, offset + start, bytes);
  worker.sources[seat.rank] = call.input == TUTTI_PLAIN ? tile_of(seat) : call.input + offset + start;
  worker.targets[0] = results_of(seat, seat.rank, piece) + start;
  call.kernel(worker.sources, seat.size, worker.targets, 1, seat.scales, seat.size, bytes);
  write_array(call.output, offset + start, worker.targets[0], bytes);
}

inline void collect_slices(const Seat& seat, uint32_t piece) {
  const Call& call = seat.call;
  const uint64_t offset = uint64_t{piece} * call.piece;
  const uint32_t whole = bytes_within(call, nullptr, 0, offset, call.piece);
  for (uint32_t distance = 1; distance < seat.size; distance++) {
    const uint32_t owner = seat.after(seat.rank, distance), start = slice_start(seat, owner, whole);
    write_array(call.output, offset + start, results_of(seat, owner, piece) + start,
                slice_start(seat, owner + 1, whole) - start);
  }
}

// Makes one piece of this rank's own output from its peers' stages.
inline void pull(Seat& seat, uint32_t piece) {
  const Call& call = seat.call;
  const uint32_t first = first_source(call), end = end_source(seat, seat.rank);
  if (call.output == TUTTI_UNUSED || first == end) return;
  const uint64_t offset = uint64_t{piece} * call.piece;
  Worker& worker = seat.worker;
  for (uint32_t member = first; member < end; member++) {
    const uint8_t* source = side_of(seat, member, piece) + block_for(call, seat.rank) * call.piece;
    const uint32_t block = block_from(call, member);
    worker.sources[member] = source;
    if ((call.layout & kReduces) == 0) {
      write_array(call.output, start_of(call, seat.output_starts, block) + offset, source,
                  bytes_within(call, seat.output_starts, block, offset, call.piece));
    }
  }
  const uint32_t bytes = call.layout & kReduces ? bytes_within(call, seat.output_starts, 0, offset, call.piece) : 0;
  if (bytes == 0) return;
  worker.targets[0] = call.output == TUTTI_PLAIN ? tile_of(seat) : call.output + offset;
  call.kernel(worker.sources, end, worker.targets, 1, seat.scales, seat.size, bytes);
  write_array(call.output, offset, worker.targets[0], bytes);
}

// Fills the first piece. That needs nothing of the peers, so a rank with a plain array does it before it announces the
// round.
//
// The side that it fills is free: peers may still be in the last step of the previous call, but that reads only the
// side before this one.
inline void first_step(Seat& seat) {
  Call& call = seat.call;
  if (seat.stage == nullptr) seat.stage = take_stage(&seat);
  const uint32_t blocks = call.layout & kSplitsInput ? seat.size : 1;
  call.piece = kSideBytes / blocks / kWordBytes * kWordBytes;
  if (call.layout & kReduces) call.kernel = kernel_of(seat, Kind::k_fold);
  fill(seat, 0);
  call.step = 1;
  publish(seat.steps, seat.steps + 1);
}

TUTTI_INLINE auto steps_of(const Seat& seat) {
  return [&seat](uint32_t member)
             __attribute__((always_inline)) -> const uint32_t& { return seat.members[member].seat->steps; };
}

// Starts the steps, once the ranks agree.
TUTTI_INLINE void begin(Seat& seat) {
  Call& call = seat.call;
  if (call.step == 0) first_step(seat);
  call.pieces = most<uint64_t>(1, (call.block + call.piece - 1) / call.piece);
  call.phase = Phase::kStaged;
  wake_if_last(seat, seat.steps, steps_of(seat));
}

// Runs steps until the call is done, a peer is late, or about `budget` bytes have moved.
inline Status advance(Seat& seat, int32_t spins, int32_t budget) {
  Call& call = seat.call;
  const uint32_t phases = is_sliced(seat) ? 2 : 1, first = call.step;
  while (all_reach(seat, seat.steps, spins, steps_of(seat))) {
    const uint32_t step = call.step++;
    if (phases == 1) pull(seat, step - 1);
    if (phases == 2 && step >= 2) collect_slices(seat, step - 2);
    if (phases == 2 && step <= call.pieces) fold_slice(seat, step - 1);
    if (step < call.pieces) fill(seat, step);
    // Nobody waits for the last step. It shows that this rank has left its peers' stages.
    publish(seat.steps, seat.steps + 1);
    if (call.step == call.pieces + phases) {
      seat.side = (seat.side + call.pieces) % kSides;
      call.step = 0;
      return kDone;
    }
    wake_if_last(seat, seat.steps, steps_of(seat));
    if ((budget -= call.piece * seat.size) <= 0) break;
  }
  return call.step == first ? kWaiting : kWorking;
}

// Whether no rank is using this rank's stage.
TUTTI_INLINE bool is_idle(const Seat& seat) {
  for (uint32_t member = 0; member < seat.size; member++)
    if (!reaches(steps_of(seat)(member), seat.steps, 1)) return false;
  return seat.call.step == 0 && observe(seat.halted) == 0;
}

}  // namespace tutti::staged
