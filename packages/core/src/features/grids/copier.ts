/**
 * A list of copies that is prepared once and run many times. The copies within the heap become a table for WebAssembly,
 * which is fast from its first call. Those that touch a plain array, which WebAssembly cannot reach, are left to
 * JavaScript.
 */
import {
  bitsIn,
  byteCount,
  cellCount,
  copierInJavaScript,
  loopsOf,
  stridesOf,
  type Cells,
  type Copy,
  type Loop,
} from './cells.js';
import type { Scratch } from './scratch.js';

/** As `CopyKind` in `tools/kernels/cells/copies.hpp`. */
enum Kind {
  Box,
  Gather,
  Scatter,
}

/**
 * The most bytes that one entry of a table copies, so that a long exchange can stop between entries and let the event
 * loop turn.
 */
const ENTRY_BYTES = 2 ** 20;
const LOOPS = 3;
const NO_LOOP: Loop = { count: 1, toStep: 0, fromStep: 0 };

/** One `Copy` of the kernels. Everything here counts bytes, the steps of the loops too. */
interface Entry {
  readonly kind: Kind;
  readonly to: number;
  readonly from: number;
  readonly run: number;
  readonly loops: readonly Loop[];
  readonly indices: number;
}

const bytesIn = ({ run, loops }: Entry): number => loops.reduce((bytes, { count }) => bytes * count, run);

/** Cuts an entry in halves along its outermost loop, or else along its run, until each part is short enough. */
function cut(entry: Entry): Entry[] {
  if (bytesIn(entry) <= ENTRY_BYTES) return [entry];
  const { to, from, run, loops, indices } = entry;
  const depth = loops.findLastIndex(({ count }) => count > 1);
  const { count, toStep, fromStep } = depth < 0 ? { count: run, toStep: 1, fromStep: 1 } : loops[depth];
  const part = (first: number, length: number): Entry => ({
    ...entry,
    to: to + first * toStep,
    from: from + first * fromStep,
    indices: indices && indices + 4 * first,
    ...(depth < 0 ? { run: length } : { loops: loops.with(depth, { count: length, toStep, fromStep }) }),
  });
  const half = Math.floor(count / 2);
  return [...cut(part(0, half)), ...cut(part(half, count - half))];
}

function wordsOf(entry: Entry): number[] {
  const loops = Array.from({ length: LOOPS }, (_, depth) => entry.loops[depth] ?? NO_LOOP);
  const fields = (['count', 'toStep', 'fromStep'] as const).flatMap((field) => loops.map((loop) => loop[field]));
  return [entry.kind, bytesIn(entry), entry.to, entry.from, entry.run, entry.indices, ...fields];
}

/** Gives nothing if the copy reaches outside the heap, or there is no room for its indices. */
function entryFor({ to, from }: Copy, scratch: Scratch): Entry | undefined {
  if (to.array.buffer !== scratch.buffer || from.array.buffer !== scratch.buffer) return undefined;
  const width = to.array.BYTES_PER_ELEMENT;
  const ends = { to: to.array.byteOffset + to.start * width, from: from.array.byteOffset + from.start * width };
  const list = to.indices ?? from.indices;
  if (list === undefined) {
    const { run, loops } = loopsOf(to, from);
    const inBytes = loops.map(({ count, toStep, fromStep }) => ({
      count,
      toStep: toStep * width,
      fromStep: fromStep * width,
    }));
    return { kind: Kind.Box, ...ends, run: run * width, loops: inBytes, indices: 0 };
  }
  const indices = scratch.store(list);
  if (indices === undefined) return undefined;
  const isGather = list === from.indices;
  const loop = { count: list.length, toStep: isGather ? width : 0, fromStep: isGather ? 0 : width };
  return { kind: isGather ? Kind.Gather : Kind.Scatter, ...ends, run: width, loops: [loop], indices };
}

export class Copier {
  /** The address of the table, or 0 if it would be empty. */
  readonly table: number;
  /** The copies that are not in the table. */
  readonly others: readonly (() => void)[];
  private readonly copyAll: ((table: number) => void) | undefined;

  /** The copies may run in any order. */
  constructor(all: readonly Copy[], scratch: Scratch) {
    const copies = all.filter(({ to }) => cellCount(to) > 0);
    const entries = copies.map((copy) => entryFor(copy, scratch));
    const parts = entries.flatMap((entry) => (entry === undefined ? [] : cut(entry)));
    const table =
      parts.length === 0 ? undefined : scratch.store(Uint32Array.from([[parts.length], ...parts.map(wordsOf)].flat()));
    this.table = (table ?? 0) | 0;
    this.copyAll = table === undefined ? undefined : scratch.kernels.copyAll;
    this.others = copies.filter((_, i) => table === undefined || entries[i] === undefined).map(copierInJavaScript);
  }

  run(): void {
    this.copyAll?.(this.table);
    for (const copy of this.others) copy();
  }
}

/** In a message, the cells of each piece start at a multiple of 8 bytes. */
const paddedBytes = (cells: Cells): number => Math.ceil(byteCount(cells) / 8) * 8;

export const messageBytes = (pieces: readonly Cells[]): number =>
  pieces.reduce((sum, cells) => sum + paddedBytes(cells), 0);

/** Where each piece lies in a message. */
function packedIn(message: Uint8Array, pieces: readonly Cells[]): Cells[] {
  let at = message.byteOffset;
  return pieces.map((cells) => {
    const array = bitsIn(message.buffer, at, cellCount(cells), cells.array.BYTES_PER_ELEMENT);
    at += paddedBytes(cells);
    return { array, start: 0, counts: cells.counts, strides: stridesOf(cells.counts) };
  });
}

export function packer(pieces: readonly Cells[], message: Uint8Array, scratch: Scratch): Copier {
  return new Copier(
    packedIn(message, pieces).map((to, i) => ({ to, from: pieces[i] })),
    scratch,
  );
}

export function unpacker(pieces: readonly Cells[], message: Uint8Array, scratch: Scratch): Copier {
  return new Copier(
    packedIn(message, pieces).map((from, i) => ({ to: pieces[i], from })),
    scratch,
  );
}
