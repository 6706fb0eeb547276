/** Copies and kernel calls that are recorded once, with their views and operand tables, and played many times. */
import { copyBytes } from '@tutti/core/backend';
import type { Kernel } from './kernels.js';

export interface Step {
  run(): void;
}

/** A few whole words are moved sooner than any function could be called. */
export const isFewWords = (target: number, source: number, bytes: number): boolean =>
  bytes <= 32 && ((target | source | bytes) & 3) === 0;

class WordMove implements Step {
  private readonly target: Int32Array;
  private readonly source: Int32Array;
  private readonly count: number;

  constructor(target: Uint8Array, source: Uint8Array) {
    this.count = source.length >> 2;
    this.target = new Int32Array(target.buffer, target.byteOffset, this.count);
    this.source = new Int32Array(source.buffer, source.byteOffset, this.count);
  }

  run(): void {
    const { target, source, count } = this;
    for (let i = 0; i < count; i++) target[i] = source[i];
  }
}

class ByteMove implements Step {
  constructor(
    private readonly target: Uint8Array,
    private readonly source: Uint8Array,
  ) {}

  run(): void {
    copyBytes(this.target, this.source);
  }
}

class KernelCall implements Step {
  constructor(
    private readonly kernel: Kernel,
    private readonly sourcesAt: number,
    private readonly sources: number,
    private readonly targetsAt: number,
    private readonly targets: number,
    private readonly ranks: number,
    private readonly bytes: number,
  ) {}

  run(): void {
    const { kernel, sourcesAt } = this;
    kernel(sourcesAt, this.sources, this.targetsAt, this.targets, sourcesAt, this.ranks, this.bytes);
  }
}

export function play(steps: readonly Step[]): void {
  for (let i = 0; i < steps.length; i++) steps[i].run();
}

/** It takes no `preMulSum`, whose scalars change from call to call. */
export class Tape {
  private steps: Step[] = [];
  private used = 0;

  /** `tables` is heap memory for the operands' addresses, which must last as long as the steps. */
  constructor(private readonly tables: Uint32Array) {}

  move(target: Uint8Array, source: Uint8Array): void {
    const Move = isFewWords(target.byteOffset, source.byteOffset, source.length) ? WordMove : ByteMove;
    this.steps.push(new Move(target, source));
  }

  call(kernel: Kernel, sources: Uint32Array, targets: Uint32Array, ranks: number, bytes: number): void {
    const [sourcesAt, targetsAt] = [this.keep(sources), this.keep(targets)];
    this.steps.push(new KernelCall(kernel, sourcesAt, sources.length, targetsAt, targets.length, ranks, bytes | 0));
  }

  private keep(addresses: Uint32Array): number {
    const at = this.tables.byteOffset + 4 * this.used;
    this.tables.set(addresses, this.used);
    this.used += addresses.length;
    return at | 0;
  }

  /** The steps since the last cut. */
  cut(): Step[] {
    return this.steps.splice(0);
  }
}
