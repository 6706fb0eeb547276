/** Calls the kernels. Their operands are addresses, listed in tables that are in the heap too. */
import type { DType } from '@tutti/core';
import type { KernelOp } from '@tutti/core/backend';
import type { Tape } from './tape.js';

export type Kernel = (
  sources: number,
  sourceCount: number,
  targets: number,
  targetCount: number,
  scales: number,
  ranks: number,
  bytes: number,
) => void;

export class Kernels {
  /** The operands of the next `run`. `scales` has 8 bytes for each source. */
  readonly sources: Uint32Array;
  readonly targets: Uint32Array;
  readonly scales: Uint8Array;
  /** Any bitwise fold of one source copies it, to as many targets as there are, without a call out of WebAssembly. */
  readonly copier: Kernel;
  /** While there is one, calls are recorded and not made. */
  tape: Tape | undefined = undefined;
  private readonly exports: Record<string, Kernel>;
  private readonly found = new Map<DType, Map<KernelOp, [fold: Kernel, scan: Kernel]>>();
  private readonly sourcesAt: number;
  private readonly targetsAt: number;
  private readonly scalesAt: number;

  static tableBytes(operands: number): number {
    return 16 * operands;
  }

  constructor(module: WebAssembly.Module, memory: WebAssembly.Memory, tables: number, operands: number) {
    this.exports = new WebAssembly.Instance(module, { env: { memory } }).exports as Record<string, Kernel>;
    this.scales = new Uint8Array(memory.buffer, (this.scalesAt = tables), 8 * operands);
    this.sources = new Uint32Array(memory.buffer, (this.sourcesAt = tables + 8 * operands), operands);
    this.targets = new Uint32Array(memory.buffer, (this.targetsAt = tables + 12 * operands), operands);
    this.copier = this.find('u8', 'or', false);
  }

  find(dtype: DType, op: KernelOp, prefixes: boolean): Kernel {
    let ofType = this.found.get(dtype);
    if (ofType === undefined) this.found.set(dtype, (ofType = new Map<KernelOp, [Kernel, Kernel]>()));
    let pair = ofType.get(op);
    if (pair === undefined)
      ofType.set(op, (pair = [this.exports[`fold_${dtype}_${op}`], this.exports[`scan_${dtype}_${op}`]]));
    return pair[prefixes ? 1 : 0];
  }

  run(kernel: Kernel, sourceCount: number, targetCount: number, ranks: number, bytes: number): void {
    const { tape, sources, targets } = this;
    if (tape === undefined)
      kernel(this.sourcesAt, sourceCount, this.targetsAt, targetCount, this.scalesAt, ranks, bytes);
    else tape.call(kernel, sources.subarray(0, sourceCount), targets.subarray(0, targetCount), ranks, bytes);
  }

  copy(target: number, source: number, bytes: number): void {
    this.sources[0] = source;
    this.targets[0] = target;
    this.run(this.copier, 1, 1, 1, bytes);
  }
}
