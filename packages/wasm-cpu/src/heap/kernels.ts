/** Calls the kernels. Their operands are addresses, listed in tables that are in the heap too. */
import type { DType } from '@tutti/core';
import type { KernelOp } from '@tutti/core/backend';

type Kernel = (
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
  private readonly found = new Map<DType, Map<KernelOp, [fold: Kernel, scan: Kernel]>>();
  private readonly sourcesAt: number;
  private readonly targetsAt: number;
  private readonly scalesAt: number;

  static tableBytes(operands: number): number {
    return 16 * operands;
  }

  constructor(
    private readonly exports: WebAssembly.Exports,
    buffer: ArrayBufferLike,
    tables: number,
    operands: number,
  ) {
    this.scalesAt = tables;
    this.sourcesAt = tables + 8 * operands;
    this.targetsAt = tables + 12 * operands;
    this.scales = new Uint8Array(buffer, this.scalesAt, 8 * operands);
    this.sources = new Uint32Array(buffer, this.sourcesAt, operands);
    this.targets = new Uint32Array(buffer, this.targetsAt, operands);
  }

  find(dtype: DType, op: KernelOp, prefixes: boolean): Kernel {
    const exports = this.exports as Record<string, Kernel>;
    let ofType = this.found.get(dtype);
    if (ofType === undefined) {
      ofType = new Map();
      this.found.set(dtype, ofType);
    }
    let pair = ofType.get(op);
    if (pair === undefined) {
      pair = [exports[`fold_${dtype}_${op}`], exports[`scan_${dtype}_${op}`]];
      ofType.set(op, pair);
    }
    return pair[prefixes ? 1 : 0];
  }

  findCarry(dtype: DType, op: KernelOp): Kernel {
    return this.exports[`carry_${dtype}_${op}`] as Kernel;
  }

  run(kernel: Kernel, sourceCount: number, targetCount: number, ranks: number, bytes: number): void {
    kernel(this.sourcesAt, sourceCount, this.targetsAt, targetCount, this.scalesAt, ranks, bytes);
  }
}
