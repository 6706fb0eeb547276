/** Makes a rank's own output from inputs that the ranks have copied into the heap. Nobody writes another's memory. */
import { COMPARED_WORDS, type EngineCall, type Plan } from '@tutti/core/backend';
import { OUTSIDE } from '../heap/heap.js';
import type { Kernel } from '../heap/kernels.js';
import { Slot, type Board } from './board.js';

export class Puller {
  /** Every rank's `preMulSum` scalar. Another communicator may use the kernels' own table between two steps. */
  private readonly scalars: Int32Array;
  private readonly scalarBytes: Uint8Array;
  private plan: Plan | undefined = undefined;
  private kernel: Kernel;

  constructor(private readonly board: Board) {
    this.scalars = new Int32Array(2 * board.size);
    this.scalarBytes = new Uint8Array(this.scalars.buffer);
    this.kernel = board.heap.kernels.copier;
  }

  readScalars(slots: Int32Array): void {
    slots.forEach((slot, rank) => {
      const at = slot + Slot.DESCRIPTOR + COMPARED_WORDS;
      this.scalars.set(this.board.words.subarray(at, at + 2), 2 * rank);
    });
  }

  /** Puts the scalars where the next kernel will look for them. Every reduction starts with rank 0. */
  loadScalars(plan: Pick<Plan, 'kernel'>): void {
    if (plan.kernel === 'preMulSum') this.board.heap.kernels.scales.set(this.scalarBytes);
  }

  /** Folds `bytes` at `within` of the inputs of the first `count` ranks. */
  fold(plan: Plan, inputs: Uint32Array, count: number, within: number, target: number, bytes: number): void {
    const { kernels } = this.board.heap;
    if (plan !== this.plan) {
      this.plan = plan;
      this.kernel = kernels.find(plan.type.name, plan.kernel!, false);
    }
    for (let rank = 0; rank < count; rank++) kernels.sources[rank] = inputs[rank] + within;
    kernels.targets[0] = target;
    this.loadScalars(plan);
    kernels.run(this.kernel, count, 1, this.board.size, bytes);
  }

  /** Writes `bytes` at `offset` of each output block. Each input holds that part of its blocks, `stride` apart. */
  pull(
    { plan, output }: EngineCall,
    outputAt: number,
    inputs: Uint32Array,
    stride: number,
    offset: number,
    bytes: number,
  ): void {
    const { heap, rank } = this.board;
    const { collective, firstSource, endSource } = plan;
    if (output === undefined || firstSource === endSource) return;
    const within = collective.splitsInput ? rank * stride : 0;
    if (!collective.reduces) {
      const blockBytes = plan.count * plan.type.bytes;
      for (let source = firstSource; source < endSource; source++) {
        heap.store(inputs[source] + within, output, outputAt, (source - firstSource) * blockBytes + offset, bytes);
      }
    } else if (outputAt !== OUTSIDE) {
      this.fold(plan, inputs, endSource, within, outputAt + offset, bytes);
    } else {
      this.fold(plan, inputs, endSource, within, heap.tile, bytes);
      heap.store(heap.tile, output, OUTSIDE, offset, bytes);
    }
  }
}
