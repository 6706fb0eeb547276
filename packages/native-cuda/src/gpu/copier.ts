/** Copies any number of ranges within the GPU by one launch. `tools/kernels/cuda/copy.hpp` has the kernel. */
import { CU_MEMHOSTALLOC_DEVICEMAP } from '../generated/cuda/index.js';
import type { Gpu } from './gpu.js';
import type { Stream } from './stream.js';

export type Range = readonly [from: number, to: number, bytes: number];

/** The list of ranges is too long for a kernel's arguments. It is in pinned host memory, which the kernel reads directly. */
interface Table {
  readonly words: BigUint64Array;
  readonly address: bigint;
}

const SMALLEST_TABLE_WORDS = 4096;
/** A block of threads copies one row of the table, so long ranges are cut into about `ROWS` rows in all. */
const ROWS = 4096;
const SHORTEST_ROW_BYTES = 16 * 1024;

export class Copier {
  private readonly spare: Table[] = [];

  constructor(private readonly gpu: Gpu) {}

  /** No range's destination may overlap another range. The context must be current. */
  copy(stream: Stream, all: readonly Range[]): void {
    const ranges = all.filter(([from, to, bytes]) => bytes > 0 && from !== to);
    if (ranges.length <= 1) {
      for (const [from, to, bytes] of ranges) this.gpu.cuda.cuMemcpyDtoDAsync(to, from, bytes, stream.handle);
      return;
    }
    const total = ranges.reduce((sum, [, , bytes]) => sum + bytes, 0);
    const rowBytes = SHORTEST_ROW_BYTES * Math.ceil(total / ROWS / SHORTEST_ROW_BYTES);
    const words: number[] = [];
    for (const [from, to, bytes] of ranges)
      for (let at = 0; at < bytes; at += rowBytes) words.push(from + at, to + at, Math.min(rowBytes, bytes - at));
    const table = this.take(words.length);
    table.words.set(words.map(BigInt));
    this.gpu.kernels.copyRanges(stream, table.address, words.length / 3);
    stream.mark().finally(() => this.spare.push(table));
  }

  private take(wanted: number): Table {
    const at = this.spare.findIndex(({ words }) => words.length >= wanted);
    if (at >= 0) return this.spare.splice(at, 1)[0];
    const { cuda } = this.gpu;
    const length = Math.max(SMALLEST_TABLE_WORDS, 2 ** Math.ceil(Math.log2(wanted)));
    const memory = cuda.cuMemHostAlloc(8 * length, CU_MEMHOSTALLOC_DEVICEMAP);
    this.gpu.own(() => cuda.cuMemFreeHost(memory));
    const bytes = memory.bytes();
    return { words: new BigUint64Array(bytes.buffer, 0, length), address: cuda.cuMemHostGetDevicePointer(bytes, 0) };
  }
}
