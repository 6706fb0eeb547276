/**
 * A mirror is host memory that stands in for a tensor library's buffer during one long call. Such a library cannot read
 * or write part of a tensor. Each segment would cost it a slice, and the result a concatenation of all of them, which
 * in some libraries takes time in proportion to the length times the number of segments. A mirror downloads once and
 * uploads once.
 */
import { platform } from '#platform';
import { bytesOf, newArray, viewAs } from '../data/arrays.js';
import type { TypedArray } from '../data/dtypes.js';
import { Region } from '../data/region.js';
import type { Steps } from '../data/work.js';
import type { DriverRegion } from './base-device.js';
import { JoinedRegion } from './regions.js';
import { tensorsOf, type Download, type WholeTensors } from './tensor-device.js';

/** A shorter call is about one segment, and so gains little. */
const SHORTEST_BYTES = 2 ** 20;

export class Mirror extends Region {
  private download: Download | undefined;
  private values: Uint8Array | undefined;
  private written: TypedArray | undefined;
  private readonly runs: [begin: number, end: number][] = [];

  constructor(
    private readonly source: DriverRegion,
    private readonly tensors: WholeTensors,
    private readonly keepsInput: boolean,
  ) {
    super(undefined, source.type, source.length, source.buffer, source.byteOffset);
  }

  /** Downloads the buffer, the first time. */
  *read(): Generator<Promise<Uint8Array>, Uint8Array, unknown> {
    this.download ??= this.tensors.download(this.source.extent);
    this.values ??= (yield this.download.bytes) as Uint8Array;
    return this.values;
  }

  /**
   * Returns the array for all the results, and notes that the caller will write its elements from `begin` up to `end`.
   */
  write(begin: number, end: number): TypedArray {
    this.runs.push([begin, end]);
    // The download is reused where it may be, because faulting in a new array's pages takes longer than all the
    // copying.
    this.written ??=
      this.values !== undefined && this.tensors.copies && !this.keepsInput
        ? viewAs(this.type, this.values)
        : newArray('a collective on tensors', this.type, this.length);
    return this.written;
  }

  *load(offset: number, into: TypedArray): Steps {
    const values = yield* this.read();
    const begin = offset * this.type.bytes;
    yield platform.copy(bytesOf(into), values.subarray(begin, begin + into.byteLength));
  }

  *store(offset: number, from: TypedArray): Steps {
    const end = offset + from.length;
    yield platform.copy(bytesOf(this.write(offset, end).subarray(offset, end)), bytesOf(from));
  }

  /** Uploads what was stored, which need not be everything: a rank's own block may already be in place. */
  commit(): void {
    const joined: typeof this.runs = [];
    for (const [begin, end] of this.runs.sort(([a], [b]) => a - b)) {
      const last = joined.at(-1);
      if (last !== undefined && begin <= last[1]) last[1] = Math.max(last[1], end);
      else joined.push([begin, end]);
    }
    for (const [begin, end] of joined) {
      const array = end - begin === this.length ? this.written! : this.written!.slice(begin, end);
      this.tensors.upload(this.source.part(begin, end - begin), array);
    }
  }

  release(): void {
    this.download?.release();
  }
}

const membersOf = (region: Region): readonly Region[] => (region instanceof JoinedRegion ? region.members : [region]);

/** Whether a call is long, and has a buffer of a tensor library. */
export function needsMirrors(regions: readonly (Region | undefined)[]): boolean {
  const given = regions.filter((region) => region !== undefined);
  return (
    given.some(({ byteLength }) => byteLength > SHORTEST_BYTES) &&
    given.flatMap(membersOf).some(({ device }) => tensorsOf(device) !== undefined)
  );
}

/**
 * Runs `use` with a mirror for each buffer of a tensor library. The buffers change only if `use` succeeds. With
 * `keepsInput`, a mirror's loads never see its stores.
 */
export function* withMirrors(
  input: Region | undefined,
  output: Region | undefined,
  keepsInput: boolean,
  use: (input: Region | undefined, output: Region | undefined) => Steps,
): Steps {
  const mirrors: Mirror[] = [];
  function replace(region: Region): Region {
    if (region instanceof JoinedRegion) return new JoinedRegion(region.members.map(replace));
    const tensors = tensorsOf(region.device);
    if (tensors === undefined) return region;
    const mirror = new Mirror(region as DriverRegion, tensors, keepsInput);
    mirrors.push(mirror);
    return mirror;
  }
  try {
    const from = input && replace(input);
    yield* use(from, output === input ? from : output && replace(output));
    for (const mirror of mirrors) mirror.commit();
  } finally {
    for (const mirror of mirrors) mirror.release();
  }
}
