/** What a compressor implements, and what it is given. The built-in ones use nothing else. */
import type { Collectives, Handle } from '@tutti/core';

/** The arrays that compressors work on: `Float64Array` for f64 data, and `Float32Array` for every other float. */
export type Floats = Float32Array | Float64Array;

/** Rounds of communication, as in the body of `compose`: yield a handle where you would await it. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- a generator has one type for all that it is resumed with
export type Rounds<T = void> = Generator<Handle<unknown> | readonly Handle<unknown>[], T, any>;

/** A lossy encoding of an array, as a payload whose length depends only on the array's. */
export interface Codec {
  /** Any state that all ranks must share, as text. Where it differs, the call fails with `ERR_MISMATCH`. */
  readonly label?: string;
  /** The payload's length for `length` values of `elementBytes` each. */
  byteLength(length: number, elementBytes: number): number;
  /** Fills `payload`, which is zeroed and is aligned as `values` is. It must leave `values` as they are. */
  encode(values: Floats, payload: Uint8Array): void;
  /** Adds the values that `payload` stands for, times `sign`, to `target`. Throws if it is corrupt. */
  decode(payload: Uint8Array, target: Floats, sign: 1 | -1): void;
  /**
   * Throws if `payload` is corrupt, in which case `decode` never sees it, and must not throw.
   * `gather` can then decode after the residual has changed, and so work in the caller's array with no copy.
   */
  check?(payload: Uint8Array, length: number, elementBytes: number): void;
}

/**
 * One call of `allReduceCompressed`, at the head of the queue. Its arrays last only as long as the call.
 * Each of the four routes fills `result`, takes what it sent out of `values`, and sends no more than the dense call.
 */
export interface Step {
  readonly inner: Collectives;
  readonly op: 'sum' | 'avg';
  /** This rank's data plus its residual. What is left here at the end becomes the residual. */
  readonly values: Floats;
  /** Zeros, to be replaced by the sum or the average, with the same bits on every rank. */
  readonly result: Floats;
  /** Whether the call has a residual. Without one, nothing reads what is left in `values`. */
  readonly feedsBack: boolean;
  /** The length of the caller's data in bytes. */
  readonly denseBytes: number;

  /** Every rank gets every payload, and decodes them in rank order. */
  gather(codec: Codec): Rounds;
  /** Each rank decodes one slice of every rank's values, and shares their sum encoded again. */
  slices(codec: Codec): Rounds;
  /** For a payload that is an array of floats like `values`, and that decodes linearly: payloads are added up as they are. */
  sum(codec: Codec): Rounds;
  /** Reduces all of `values`, uncompressed. */
  dense(): Rounds;
}

/** A way to compress one tensor's gradient. */
export interface Compressor {
  /** Its kind and settings, such as `topK({ ratio: 0.01 })`. Where ranks differ in it, they get `ERR_MISMATCH`. */
  readonly name: string;
  /** Whether a call must pass a `residual` or an explicit `null`. */
  readonly needsResidual?: boolean;
  /** Throws if it cannot take this many elements. It runs at the call, so the communicator stays as it was. */
  check?(length: number): void;
  /** Does one step. To change its state, it returns a function that does so, which is called only on success. */
  exchange(step: Step): Rounds<(() => void) | void>;
  /** Its state, without the residual. */
  save(): Uint8Array;
  /** Takes on the state that a compressor with the same settings saved. */
  restore(bytes: Uint8Array): void;
}
