/** The committed PTX, and how its folds are launched. `tools/kernels/cuda/fold.hpp` has the layouts of the arguments. */
import { readFileSync } from 'node:fs';
import type { DType } from '@tutti/core';
import type { KernelOp } from '@tutti/core/backend';
import type { CUfunction } from '../generated/cuda/index.js';
import { nativePackage } from '../generated/package.js';
import type { Gpu } from './gpu.js';
import type { Stream } from './stream.js';

export const BYTES_OF: Readonly<Record<DType, number>> = {
  ...{ i8: 1, u8: 1, i16: 2, u16: 2, i32: 4, u32: 4, i64: 8, u64: 8 },
  ...{ f32: 4, f64: 8, f16: 2, bf16: 2, f8e4m3: 1, f8e5m2: 1 },
};

export interface Fold {
  readonly dtype: DType;
  readonly op: KernelOp;
  readonly length: number;
  readonly sources: readonly number[];
  readonly targets: readonly number[];
  /** Target k gets the reduction of sources 0 to k. Otherwise every target gets that of all sources. */
  readonly prefixes?: boolean;
  /** What `avg` divides by. */
  readonly ranks?: number;
  /** For `preMulSum`, the bits of each source's scalar. */
  readonly scales?: readonly bigint[];
}

/** The room that the table of a fold with up to this many sources and targets needs. */
export const tableBytes = (operands: number): number => 3 * 8 * operands;

const THREADS = 256;
/** Enough to fill a multiprocessor several times over, after which threads loop. */
const BLOCKS_PER_MULTIPROCESSOR = 32;
const TABLE_WORDS = 62;

function nameOf(dtype: DType, op: KernelOp): string {
  if (op === 'and' || op === 'or' || op === 'xor') return `fold_u8_${op}`;
  return `fold_${op === 'min' || op === 'max' ? dtype : dtype.replace(/^i/, 'u')}_${op}`;
}

export class Kernels {
  private readonly functions = new Map<string, CUfunction>();

  constructor(private readonly gpu: Gpu) {
    const { cuda } = gpu;
    const ptx = readFileSync(nativePackage.pathOf('kernels/fold.ptx'), 'latin1');
    const module = cuda.cuModuleLoadData(Buffer.from(`${ptx}\0`, 'latin1'));
    gpu.own(() => cuda.cuModuleUnload(module));
    // Loads every kernel now. The driver would load each when it is first asked for, and may wait for the whole GPU to
    // do so.
    for (const [, name] of ptx.matchAll(/\.entry (\w+)/g))
      this.functions.set(name, cuda.cuModuleGetFunction(module, name));
  }

  /** `table` is device memory that only `stream` uses. The context must be current. */
  fold(
    stream: Stream,
    table: number,
    { dtype, op, length, sources, targets, prefixes, ranks = 1, scales }: Fold,
  ): void {
    const bytes = length * BYTES_OF[dtype];
    if (bytes === 0) return;
    const words = [...sources.map(BigInt), ...(scales ?? sources.map(() => 0n)), ...targets.map(BigInt)];
    for (let at = 0; at < words.length; at += TABLE_WORDS) {
      const part = words.slice(at, at + TABLE_WORDS);
      const all = new BigUint64Array(2 + TABLE_WORDS);
      all.set([BigInt(table + 8 * at), BigInt(part.length), ...part]);
      this.launch(stream, 'write_table', 1, part.length, all);
    }

    // The vectors are aligned in the first target. A source that is shifted against it is read a vector further each way.
    const phase = targets[0] % 16;
    const margin = sources.every((address) => address % 16 === phase) ? 0 : 16;
    const head = Math.min(bytes, ((16 - phase) % 16) + margin);
    const vectors = Math.max(0, Math.floor((bytes - head - margin) / 16));
    const all = new BigUint64Array(6);
    all.set([table, bytes, head, vectors].map(BigInt));
    new Uint32Array(all.buffer, 32).set([sources.length, targets.length, ranks, Number(prefixes ?? false)]);
    const most = BLOCKS_PER_MULTIPROCESSOR * this.gpu.facts.multiprocessors;
    this.launch(stream, nameOf(dtype, op), Math.min(most, Math.ceil((vectors || length) / THREADS)), THREADS, all);
  }

  /** `table` holds a source, a destination and a length for each of `rows`. */
  copyRanges(stream: Stream, table: bigint, rows: number): void {
    this.launch(stream, 'copy_ranges', rows, THREADS, BigUint64Array.of(table));
  }

  private launch({ handle }: Stream, name: string, blocks: number, threads: number, argument: BigUint64Array): void {
    this.gpu.cuda.cuLaunchKernel(this.functions.get(name)!, blocks, 1, 1, threads, 1, 1, 0, handle, [argument]);
  }
}
