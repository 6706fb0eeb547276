/**
 * A collective in which some rank has a plain array, which only its own thread can reach.
 * A window of every input passes through its rank's stage at a time, so memory is bounded and the copies stay in cache.
 * Each rank has two stages, by the reasoning that gives it two slots.
 */
import type { EngineCall, Outcome, Plan } from '@tutti/core/backend';
import { OUTSIDE, TILE_BYTES } from '../heap/heap.js';
import { play, type Step, type Tape } from '../heap/tape.js';
import { Barriers } from './barriers.js';
import { Seat, type Board } from './board.js';
import type { Puller } from './pull.js';
import type { Sequel } from './rerun.js';

const LINE_BYTES = 64;
/** Above this, an allreduce gains more from sharing out the fold than it loses to a second barrier. */
const SHARED_FOLD_BYTES = 16 * 1024;
const PIECE_BYTES = 64 * 1024;
/** A window has under a hundred operands, so this many fit a tape. */
const MOST_RECORDED_WINDOWS = 8;

/** A recorded call: legs of copies and folds, with a barrier between each two. */
class StagedSequel implements Sequel {
  private next = 0;

  constructor(
    private readonly board: Board,
    private readonly barriers: Barriers,
    private readonly legs: readonly Step[][],
  ) {}

  run(looks: number): boolean {
    this.next = 0;
    this.board.wakeOthers();
    do this.playLeg();
    while (this.next < this.legs.length && this.barriers.passed(looks));
    return this.next === this.legs.length;
  }

  advance(_: EngineCall, looks: number): Outcome {
    if (!this.barriers.passed(looks)) return 'waiting';
    this.playLeg();
    return this.next === this.legs.length ? 'done' : 'working';
  }

  private playLeg(): void {
    play(this.legs[this.next++]);
    if (this.next < this.legs.length) this.barriers.arrive();
  }
}

export class Staged {
  private readonly barriers: Barriers;
  private readonly stages: Uint32Array;
  private ownStages = 0;
  private phase: 'empty' | 'filled' | 'folded' = 'empty';
  private side = 0;
  private inputAt = 0;
  private outputAt = 0;
  private blockBytes = 0;
  /** Each rank folds one slice of a window, and its peers collect the result. */
  private sliced = false;
  private window = 0;
  private offset = 0;

  constructor(
    private readonly board: Board,
    private readonly puller: Puller,
  ) {
    this.barriers = new Barriers(board);
    this.stages = new Uint32Array(board.size);
  }

  start(plan: Plan, inputAt: number, outputAt: number): this {
    const { heap, words, seats, rank, size, stageBytes } = this.board;
    const { name, reduces, splitsInput } = plan.collective;
    if (this.ownStages === 0) words[seats[rank] + Seat.STAGE] = this.ownStages = heap.arena.take(2 * stageBytes);
    this.inputAt = inputAt;
    this.outputAt = outputAt;
    this.blockBytes = plan.count * plan.type.bytes;
    this.sliced = name === 'allReduce' && this.blockBytes * size > SHARED_FOLD_BYTES;
    // Any other reduction folds a whole window into the tile.
    const most = Math.min(stageBytes / (splitsInput ? size : 1), reduces && !this.sliced ? TILE_BYTES : Infinity);
    this.window = Math.floor(most / LINE_BYTES) * LINE_BYTES;
    this.offset = this.side = 0;
    this.phase = 'empty';
    return this;
  }

  advance(call: EngineCall, looks: number): Outcome {
    if (this.phase !== 'empty' && !this.barriers.passed(looks)) return 'waiting';
    this.move(call);
    if (this.phase !== 'empty') this.barriers.arrive();
    return this.offset === this.blockBytes ? 'done' : 'working';
  }

  /** Puts the call that was just started on tape, unless it is too long or the peers' stages are not known yet. */
  record(call: EngineCall, tape: Tape): Sequel | undefined {
    if (this.barriers.count === 0 || this.blockBytes > MOST_RECORDED_WINDOWS * this.window) return undefined;
    const legs: Step[][] = [];
    while (this.offset < this.blockBytes) {
      this.move(call);
      if (this.phase !== 'empty') legs.push(tape.cut());
    }
    this.offset = this.side = 0;
    return new StagedSequel(this.board, this.barriers, [...legs, tape.cut()]);
  }

  /** Goes on to the next phase. Any but `empty` begins with a barrier. */
  private move(call: EngineCall): void {
    const bytes = Math.min(this.window, this.blockBytes - this.offset);
    if (this.phase === 'empty') {
      this.phase = 'filled';
      return this.fill(call, bytes);
    }
    const { words, seats, size } = this.board;
    for (let rank = 0; rank < size; rank++)
      this.stages[rank] = words[seats[rank] + Seat.STAGE] + this.side * this.board.stageBytes;
    if (!this.sliced) {
      this.puller.pull(call, this.outputAt, this.stages, this.window, this.offset, bytes);
    } else if (this.phase === 'filled') {
      this.phase = 'folded';
      return this.foldSlice(call, bytes);
    } else {
      this.collectSlices(call, bytes);
    }
    this.offset += bytes;
    this.side ^= 1;
    this.phase = 'empty';
  }

  private fill({ plan, input }: EngineCall, bytes: number): void {
    if (input === undefined) return;
    const stage = this.ownStages + this.side * this.board.stageBytes;
    if (this.sliced) {
      // Peers need every slice but this rank's own.
      const { heap, rank } = this.board;
      const [start, end] = [this.sliceStart(rank, bytes), this.sliceStart(rank + 1, bytes)];
      if (start > 0) heap.load(stage, input, this.inputAt, this.offset, start);
      if (end < bytes) heap.load(stage + end, input, this.inputAt, this.offset + end, bytes - end);
      return;
    }
    for (let block = 0; block < (plan.collective.splitsInput ? this.board.size : 1); block++) {
      this.board.heap.load(
        stage + block * this.window,
        input,
        this.inputAt,
        block * this.blockBytes + this.offset,
        bytes,
      );
    }
  }

  private sliceStart(rank: number, bytes: number): number {
    return Math.min(bytes, rank * Math.ceil(bytes / this.board.size / LINE_BYTES) * LINE_BYTES);
  }

  /**
   * The stage where a rank leaves its slice of the result: over a peer's input, whose lines it has just fetched. Those
   * go to and fro between two caches, where lines of its own would be a second set to fetch and to take back.
   */
  private resultsOf(rank: number): number {
    return this.stages[(rank + 1) % this.board.size];
  }

  /** A piece at a time, so that it goes in and comes back out while it is still in the nearest caches. */
  private foldSlice({ plan, input, output }: EngineCall, bytes: number): void {
    const { heap, rank, size } = this.board;
    const { stages, offset, inputAt } = this;
    const [stage, end] = [this.resultsOf(rank), this.sliceStart(rank + 1, bytes)];
    for (let at = this.sliceStart(rank, bytes); at < end; at += PIECE_BYTES) {
      const length = Math.min(PIECE_BYTES, end - at);
      if (inputAt === OUTSIDE) heap.load(heap.tile, input!, OUTSIDE, offset + at, length);
      stages[rank] = inputAt === OUTSIDE ? heap.tile - at : inputAt + offset;
      this.puller.fold(plan, stages, size, at, stage + at, length);
      heap.store(stage + at, output!, this.outputAt, offset + at, length);
    }
  }

  private collectSlices({ output }: EngineCall, bytes: number): void {
    const { heap, rank, size } = this.board;
    for (let i = 1; i < size; i++) {
      const owner = (rank + i) % size;
      const start = this.sliceStart(owner, bytes);
      const length = this.sliceStart(owner + 1, bytes) - start;
      if (length > 0) heap.store(this.resultsOf(owner) + start, output!, this.outputAt, this.offset + start, length);
    }
  }
}
