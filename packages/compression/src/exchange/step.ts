/** One call's arrays, from the caller's data and residual and back, and the routes that payloads take between. */
import type { CallOptions, Collectives, TypedArray } from '@tutti/core';
import { checkInteger, invalid } from '../checks.js';
import type { Codec, Floats, Rounds, Step } from '../compressor.js';
import { bytesOf, copy, floatsIn, roundUp, type Scratch } from '../floats.js';
import { addScaled, addWidened, divide, narrow, scrub } from '../kernels/elementwise.js';
import type { NarrowDType } from '../kernels/workspace.js';
import { fitsGathered, leanAllReduce } from './traffic.js';

export interface Operands {
  readonly data: TypedArray;
  /** The float whose bits `data` holds, where it is not f32 or f64. */
  readonly narrow: NarrowDType | undefined;
  readonly residual: Floats | undefined;
  readonly op: 'sum' | 'avg';
  readonly reproducible: boolean | undefined;
}

export class CallStep implements Step {
  readonly op: 'sum' | 'avg';
  readonly feedsBack: boolean;
  readonly denseBytes: number;
  private readonly length: number;
  private readonly width: number;
  private readonly divisor: number;
  private arrays: { values: Floats; result: Floats } | undefined;
  private routed = false;

  constructor(
    readonly inner: Collectives,
    private readonly operands: Operands,
    private readonly scratch: Scratch,
  ) {
    const { data, residual, op } = operands;
    this.op = op;
    this.feedsBack = residual !== undefined;
    this.denseBytes = data.byteLength;
    this.length = data.length;
    this.width = Math.max(data.BYTES_PER_ELEMENT, 4);
    this.divisor = op === 'avg' ? inner.size : 1;
  }

  get values(): Floats {
    return (this.arrays ??= this.open()).values;
  }

  get result(): Floats {
    return (this.arrays ??= this.open()).result;
  }

  /** Made on first use, so that a dense call with no residual costs no copy. */
  private open(): { values: Floats; result: Floats } {
    const { data, narrow: dtype, residual } = this.operands;
    const values = this.takeFloats(this.length);
    if (dtype === undefined) {
      if (residual === undefined) copy(bytesOf(values), bytesOf(data));
      else addScaled(values, data as Floats, residual, 1);
    } else {
      if (residual === undefined) clear(values);
      else copy(bytesOf(values), bytesOf(residual));
      addWidened(dtype, values, data, 1);
    }
    return { values, result: clear(dtype === undefined ? (data as Floats) : this.takeFloats(this.length)) };
  }

  /** Puts the result in the caller's data. */
  deliver(): void {
    const { data, narrow: dtype } = this.operands;
    if (this.arrays === undefined && this.routed) return;
    const { values, result } = this;
    if (dtype === undefined) return;
    narrow(dtype, data, result);
    if (!this.feedsBack) return;
    // The ranks owe what that rounding lost in equal shares.
    addWidened(dtype, result, data, -1);
    addScaled(values, values, result, this.divisor / this.inner.size);
  }

  /** Changes the residual, so it comes after all that can fail. */
  commit(): void {
    if (this.feedsBack) scrub(this.values, this.operands.residual);
  }

  *gather(codec: Codec): Rounds {
    const { inner, values, result } = this;
    const bytes = this.begin(codec, this.length);
    if (!fitsGathered(bytes, inner.size, this.denseBytes)) return yield* this.decodedDense(codec);
    const all = this.scratch.take(inner.size * bytes);
    const own = part(all, inner.rank, bytes);
    this.encode(codec, values, own);
    yield inner.allGather(own, { out: all, label: codec.label });
    for (let rank = 0; rank < inner.size; rank++) this.receive(codec, rank, part(all, rank, bytes), result);
    divide(result, this.divisor);
  }

  *slices(codec: Codec): Rounds {
    const { inner, values, result } = this;
    const { rank: self, size } = inner;
    const share = Math.ceil(this.length / size);
    const bytes = this.begin(codec, share);
    if (bytes * size > this.denseBytes) return yield* this.decodedDense(codec);
    const [sent, received] = [this.scratch.take(size * bytes), this.scratch.take(size * bytes)];
    for (let rank = 0; rank < size; rank++) this.encode(codec, part(values, rank, share), part(sent, rank, bytes));
    yield inner.allToAll(sent, { out: received, label: codec.label });

    const [sum, owed] = [part(result, self, share), part(values, self, share)];
    for (let rank = 0; rank < size; rank++) this.receive(codec, rank, part(received, rank, bytes), sum);
    divide(sum, this.divisor);
    const own = part(sent, self, bytes);
    this.encode(codec, sum, own);
    // What the second encoding dropped is owed by the slice's rank alone.
    if (this.feedsBack) addScaled(owed, owed, sum, this.divisor);
    clear(sum);
    yield inner.allGather(own, { out: sent });
    for (let rank = 0; rank < size; rank++)
      this.receive(codec, rank, part(sent, rank, bytes), part(result, rank, share));
  }

  *sum(codec: Codec): Rounds {
    const { inner, values, result, denseBytes } = this;
    const bytes = this.begin(codec, this.length);
    if (bytes > denseBytes) return yield* this.decodedDense(codec);
    const payload = this.scratch.take(bytes);
    this.encode(codec, values, payload);
    const options = { ...this.reducing(codec.label), ...leanAllReduce(bytes, inner.size, denseBytes) };
    yield inner.allReduce(floatsIn(payload, this.width) as Float32Array, options);
    this.decode(codec, payload, result, 1);
  }

  *dense(): Rounds {
    this.enterRoute();
    if (this.feedsBack || this.arrays !== undefined) copy(bytesOf(this.result), bytesOf(this.values));
    yield* this.reduceResult(undefined);
  }

  /** Where payloads would outweigh the data, each rank decodes its own, so the same values are sent for less. */
  private *decodedDense(codec: Codec): Rounds {
    const payload = new Uint8Array(this.exactBytes(codec, this.length));
    if (this.length > 0) codec.encode(this.values, payload);
    this.decode(codec, payload, this.result, 1);
    yield* this.reduceResult(codec.label);
  }

  /** Sends what `result` holds, in the data's own dtype. */
  private *reduceResult(label: string | undefined): Rounds {
    const { data, narrow: dtype } = this.operands;
    const widens = dtype !== undefined && this.arrays !== undefined;
    if (widens) narrow(dtype, data, this.result);
    if (this.feedsBack) {
      if (widens) addWidened(dtype, this.values, data, -1);
      else addScaled(this.values, this.values, this.result, -1);
    }
    yield this.inner.allReduce(data as Float32Array, { ...this.reducing(label), dtype: dtype as undefined });
    if (widens) addWidened(dtype, clear(this.result), data, 1);
  }

  private reducing(label: string | undefined): CallOptions<'f32'> & { op: 'sum' | 'avg' } {
    return { op: this.op, reproducible: this.operands.reproducible, label };
  }

  private enterRoute(): void {
    if (this.routed)
      throw invalid('a compressor may take only one of `gather`, `slices`, `sum` and `dense` in a step.');
    this.routed = true;
  }

  /** Returns the room for a payload: whole floats, so that each of several in a row is aligned. */
  private begin(codec: Codec, length: number): number {
    this.enterRoute();
    return roundUp(this.exactBytes(codec, length), this.width);
  }

  private exactBytes(codec: Codec, length: number): number {
    return length === 0 ? 0 : checkInteger('Codec', 'byteLength()', codec.byteLength(length, this.width), 0);
  }

  private takeFloats(length: number): Floats {
    return floatsIn(this.scratch.take(length * this.width), this.width);
  }

  /** Moves values into a payload: they keep only what it lacks. */
  private encode(codec: Codec, values: Floats, room: Uint8Array): void {
    clear(room);
    if (values.length === 0) return;
    codec.encode(values, room.subarray(0, this.exactBytes(codec, values.length)));
    if (this.feedsBack) this.decode(codec, room, values, -1);
  }

  private decode(codec: Codec, room: Uint8Array, target: Floats, sign: 1 | -1): void {
    if (target.length > 0) codec.decode(room.subarray(0, this.exactBytes(codec, target.length)), target, sign);
  }

  private receive(codec: Codec, from: number, room: Uint8Array, target: Floats): void {
    try {
      this.decode(codec, room, target, 1);
    } catch (cause) {
      const why = cause instanceof Error ? cause.message : String(cause);
      throw new Error(`the payload of rank ${from} is corrupt: ${why}`, { cause });
    }
  }
}

function part<T extends Floats | Uint8Array>(array: T, index: number, length: number): T {
  return array.subarray(index * length, (index + 1) * length) as T;
}

/** Filling bytes is a `memset`, and filling floats is not. */
function clear<T extends Floats | Uint8Array>(array: T): T {
  bytesOf(array).fill(0);
  return array;
}
