/**
 * Host memory in place of a tensor library's buffer, for the length of one long call. Such a library cannot read or
 * write part of a tensor: each segment would cost it a slice, and the result a concatenation of them all, which in some
 * libraries takes time in proportion to the length times the segments. A mirror downloads once and uploads once.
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
    return (this.values ??= (yield this.download.bytes) as Uint8Array);
  }

  /** Returns the whole array of results, in which the caller then writes these elements. */
  write(begin: number, end: number): TypedArray {
    this.runs.push([begin, end]);
    // Touching the pages of a new array takes longer than all the copying does.
    return (this.written ??=
      this.values !== undefined && this.tensors.copies && !this.keepsInput
        ? viewAs(this.type, this.values)
        : newArray('a collective on tensors', this.type, this.length));
  }

  *load(offset: number, into: TypedArray): Steps {
    const [values, begin] = [yield* this.read(), offset * this.type.bytes];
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
 * Runs `use` with mirrors in place of the buffers of tensor libraries. Those change only if it succeeds. With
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
    return tensors === undefined
      ? region
      : mirrors[mirrors.push(new Mirror(region as DriverRegion, tensors, keepsInput)) - 1];
  }
  try {
    const from = input && replace(input);
    yield* use(from, output === input ? from : output && replace(output));
    for (const mirror of mirrors) mirror.commit();
  } finally {
    for (const mirror of mirrors) mirror.release();
  }
}
