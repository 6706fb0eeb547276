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
  /** Encodes `values` into `payload`, which is zeroed and aligned as `values` is. It must not change `values`. */
  encode(values: Floats, payload: Uint8Array): void;
  /** Adds the values that `payload` stands for, times `sign`, to `target`. Throws if it is corrupt. */
  decode(payload: Uint8Array, target: Floats, sign: 1 | -1): void;
  /**
   * Throws if `payload` is corrupt. If a codec has this method, its `decode` is given only payloads that passed, and
   * must not throw. `Step.gather` can then work in the caller's array with no copy, because nothing can fail after the
   * residual has changed.
   */
  check?(payload: Uint8Array, length: number, elementBytes: number): void;
}

/**
 * One call of `allReduceCompressed`, as a compressor sees it. Its arrays are valid only during the call.
 *
 * A compressor calls one of four routes: `gather`, `slices`, `sum` or `dense`. Each fills `result`, subtracts what it
 * sent from `values`, and sends no more bytes than an uncompressed call would.
 */
export interface Step {
  /** The communicator's operations, for a compressor that runs rounds of its own. */
  readonly inner: Collectives;
  /** Whether `result` is to be the ranks' sum or their average. */
  readonly op: 'sum' | 'avg';
  /** This rank's data plus its residual. What is left here at the end becomes the residual. */
  readonly values: Floats;
  /** Starts as zeros, and must end as the sum or the average, with the same bits on every rank. */
  readonly result: Floats;
  /** Whether the call has a residual. Without one, nothing reads what is left in `values`. */
  readonly feedsBack: boolean;
  /** The length of the caller's data in bytes. */
  readonly denseBytes: number;

  /** Gives every rank's payload to every rank, which decodes them in rank order. */
  gather(codec: Codec): Rounds;
  /** Gives each rank one encoded slice of every rank's values. It sums them, encodes the sum, and sends that to all. */
  slices(codec: Codec): Rounds;
  /**
   * Adds the ranks' payloads up without decoding them. A payload must be an array of floats like `values`, and decoding
   * must be linear.
   */
  sum(codec: Codec): Rounds;
  /** Reduces all of `values`, uncompressed. */
  dense(): Rounds;
}

/** A way to compress one tensor's gradient. */
export interface Compressor {
  /**
   * The compressor's kind and settings, such as `topK({ ratio: 0.01 })`. If ranks differ in it, the call fails with
   * `ERR_MISMATCH`.
   */
  readonly name: string;
  /** Whether a call must pass a `residual` or an explicit `null`. */
  readonly needsResidual?: boolean;
  /**
   * Throws if the compressor cannot take `length` elements. It runs before anything is sent, so the communicator
   * survives the error.
   */
  check?(length: number): void;
  /**
   * Runs one step, as a generator. To change its own state, it returns a function that makes the change, which is
   * called only if the whole call succeeds.
   */
  exchange(step: Step): Rounds<(() => void) | void>;
  /** Returns the compressor's state as bytes, for a checkpoint. They do not include the residual. */
  save(): Uint8Array;
  /** Restores the state that a compressor with the same settings saved. */
  restore(bytes: Uint8Array): void;
}
