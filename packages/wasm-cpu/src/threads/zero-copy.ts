/**
 * A collective whose buffers are all in the heap. Any thread can reach them, so the data is read from every input and
 * written to every output in one pass, with no copy between.
 *
 * The work is one lane of chunks for each rank. A rank takes its own lane first, which keeps those bytes in its cache
 * from call to call, and then helps with the others': a peer that is computing, or has no core, holds nobody up.
 */
import type { Outcome, Plan } from '@tutti/core/backend';
import type { Kernel } from '../heap/kernels.js';
import { play, type Step, type Tape } from '../heap/tape.js';
import { Slot, Work, type Board } from './board.js';
import type { Puller } from './pull.js';
import type { Sequel } from './rerun.js';
import { chunksDone } from './spin.js';

const LINE_BYTES = 64;
/** What one chunk reads, over all ranks: long enough to hide its claim, short enough for a failure to wait out. */
const CHUNK_BYTES = 1024 * 1024;

/** As much of a plan as the work needs. */
export type Task = Pick<Plan, 'collective' | 'count' | 'root' | 'kernel'> & {
  readonly type: Pick<Plan['type'], 'name' | 'bytes'>;
};

/** This rank's own lane of a recorded call, which is one chunk. Anything unusual is left to `ZeroCopy`. */
class LaneSequel implements Sequel {
  constructor(
    private readonly board: Board,
    private readonly lines: Int32Array,
    private readonly steps: readonly Step[],
  ) {}

  run(looks: number): boolean {
    const { board, lines } = this;
    const { words, rank, size } = board;
    board.wakeOthers();
    if (Atomics.add(words, lines[rank] + Work.CLAIMED, 1) > 0) return false;
    Atomics.store(words, lines[rank] + Work.PROGRESS, 1);
    const halted = board.isHalted();
    if (!halted) play(this.steps);
    Atomics.store(words, lines[rank] + Work.PROGRESS, halted ? 0 : 2);
    const done = chunksDone(words, lines, Work.PROGRESS, size, looks);
    board.wakeOthers();
    return done === size;
  }
}

export class ZeroCopy {
  private readonly inputs: Uint32Array;
  private readonly outputs: Uint32Array;
  private lines: Int32Array;
  private plan: Task | undefined = undefined;
  private kernel: Kernel;
  private blockBytes = 0;
  /** Where the buffers are one block, a lane is a slice of it. Otherwise it is a rank's block. */
  private sliced = false;
  private laneBytes = 0;
  private chunkBytes = 0;
  private chunksPerLane = 0;
  private lanesEmptied = 0;
  private done = 0;
  /** This rank has done a chunk since it last looked whether all are done. */
  private mayBeLast = false;

  constructor(
    private readonly board: Board,
    private readonly puller: Puller,
    /** The word of the rank's work line in which this thread counts. */
    private readonly counter: number = Work.PROGRESS,
  ) {
    this.inputs = new Uint32Array(board.size);
    this.outputs = new Uint32Array(board.size);
    this.lines = board.workLines[0];
    this.kernel = board.heap.kernels.copier;
  }

  start(plan: Task, parity: number): this {
    const { words, slots, workLines, size } = this.board;
    for (let rank = 0; rank < size; rank++) {
      this.inputs[rank] = words[slots[parity][rank] + Slot.INPUT];
      this.outputs[rank] = words[slots[parity][rank] + Slot.OUTPUT];
    }
    if (plan !== this.plan) this.divide(plan);
    this.lines = workLines[parity];
    this.lanesEmptied = 0;
    // A rerun may have begun the work.
    this.done = words[this.lines[this.board.rank] + this.counter] >> 1;
    this.mayBeLast = false;
    return this;
  }

  private divide(plan: Task): void {
    const { size, heap } = this.board;
    const { collective, type, kernel, count } = plan;
    const lines = (bytes: number): number => Math.ceil(bytes / LINE_BYTES) * LINE_BYTES;
    this.plan = plan;
    this.kernel =
      kernel === undefined ? heap.kernels.copier : heap.kernels.find(type.name, kernel, collective.from !== 'all');
    this.blockBytes = count * type.bytes;
    this.sliced = !collective.splitsInput && !collective.joinsOutput;
    this.laneBytes = this.sliced ? lines(this.blockBytes / size) : this.blockBytes;
    this.chunkBytes = lines(CHUNK_BYTES / size);
    this.chunksPerLane = Math.ceil(this.laneBytes / this.chunkBytes);
  }

  /** Whether the work is more than one chunk for each rank. Only then is it offered to a deputy. */
  get isLong(): boolean {
    return this.chunksPerLane > 1;
  }

  /** Puts this rank's lane of the call that was just started on tape, unless the work is long. */
  record({ plan }: { readonly plan: Task }, tape: Tape): Sequel | undefined {
    if (this.isLong) return undefined;
    this.doChunk(plan, this.board.rank, 0);
    return new LaneSequel(this.board, this.lines, tape.cut());
  }

  advance({ plan }: { readonly plan: Task }, looks = 1): Outcome {
    const { board, lines, chunksPerLane } = this;
    const { words, rank, size } = board;
    let worked = false;
    for (; this.lanesEmptied < size; this.lanesEmptied++) {
      const lane = (rank + this.lanesEmptied) % size;
      // A plain look first leaves a finished lane's line with its owner.
      if (lane !== rank && Atomics.load(words, lines[lane] + Work.CLAIMED) >= chunksPerLane) continue;
      if (worked) return 'working';
      const chunk = Atomics.add(words, lines[lane] + Work.CLAIMED, 1);
      if (chunk >= chunksPerLane) continue;
      if (!this.attempt(plan, lane, chunk)) return 'waiting';
      if (chunk + 1 < chunksPerLane) return 'working';
      worked = true;
    }
    const total = size * chunksPerLane;
    let progress = chunksDone(words, lines, Work.PROGRESS, total, looks);
    if (progress < total && chunksPerLane > 1) progress += chunksDone(words, lines, Work.DEPUTY_PROGRESS, total, 1);
    const finished = progress === total;
    if (finished && this.mayBeLast) board.wakeOthers();
    this.mayBeLast = false;
    return finished ? 'done' : 'waiting';
  }

  /** Returns false, and does nothing more, once some rank has failed and wants its buffers back. */
  private attempt(plan: Task, lane: number, chunk: number): boolean {
    const { board } = this;
    const progress = this.lines[board.rank] + this.counter;
    Atomics.store(board.words, progress, 2 * this.done + 1);
    const halted = board.isHalted();
    if (!halted) {
      this.doChunk(plan, lane, chunk);
      this.done++;
      this.mayBeLast = true;
    }
    Atomics.store(board.words, progress, 2 * this.done);
    if (halted) this.lanesEmptied = board.size;
    if (board.isHalted()) board.wakeOthers();
    return !halted;
  }

  private doChunk(plan: Task, lane: number, chunk: number): void {
    const start = this.sliced ? lane * this.laneBytes : 0;
    const offset = start + chunk * this.chunkBytes;
    const bytes = Math.min(offset + this.chunkBytes, start + this.laneBytes, this.blockBytes) - offset;
    if (bytes > 0) this.work(plan, lane, offset, bytes);
  }

  private work(plan: Task, lane: number, offset: number, bytes: number): void {
    const { inputs, outputs, blockBytes } = this;
    const { size, heap } = this.board;
    const { kernels } = heap;
    const { collective, root } = plan;
    const from = offset + (collective.splitsInput ? lane * blockBytes : 0);
    if (collective.name === 'allToAll') {
      for (let i = 0; i < size; i++) {
        const source = (lane + i) % size;
        heap.copy(outputs[lane] + source * blockBytes + offset, inputs[source] + from, bytes);
      }
      return;
    }

    const to = offset + (collective.joinsOutput ? lane * blockBytes : 0);
    const only = collective.splitsInput ? lane : collective.onlyRootReceives ? root : -1;
    const skipped = only >= 0 ? -1 : collective.from === 'root' ? root : collective.from === 'below' ? 0 : -1;
    const source = inputs[collective.from === 'root' ? root : lane] + from;
    let targetCount = 0;
    for (let rank = Math.max(only, 0); rank < (only < 0 ? size : only + 1); rank++) {
      if (rank === skipped) continue;
      if (collective.reduces) kernels.targets[targetCount++] = outputs[rank] + to;
      else heap.copy(outputs[rank] + to, source, bytes);
    }
    if (targetCount === 0) return;
    const sourceCount = collective.from === 'below' ? size - 1 : size;
    for (let rank = 0; rank < sourceCount; rank++) kernels.sources[rank] = inputs[rank] + from;
    this.puller.loadScalars(plan);
    kernels.run(this.kernel, sourceCount, targetCount, size, bytes);
  }
}
