/** The options of a communicator's calls. */
import type { Data } from '../data/data-types.js';
import type { DType } from '../data/dtypes.js';
import type { Op } from '../data/ops/reduction.js';

/** The algorithms that the `algorithm` option can force a call to use. */
export type AlgorithmName =
  | 'inline'
  | 'shared-heap'
  | 'direct'
  | 'rs-ag'
  | 'sliced'
  | 'bruck'
  | 'ring'
  | 'halving-doubling'
  | 'binomial'
  | 'chain'
  | 'dissemination'
  | 'two-level';

/** The options that bound how long an operation may wait. */
export interface WaitOptions {
  /** Aborting this signal fails the communicator. A receive is the exception: only that receive is cancelled. */
  signal?: AbortSignal;
  /** How long the operation may wait, in milliseconds, or `Infinity`. It replaces the communicator's timeout. */
  timeoutMs?: number;
}

/** The options that every operation of a communicator takes. */
export interface CallOptions<D extends DType = DType> extends WaitOptions {
  /** Names the narrow float whose bits a plain `Uint16Array` or `Uint8Array` holds. It converts nothing. */
  dtype?: D;
  /** Forces an algorithm. The call throws if that algorithm cannot run it. */
  algorithm?: AlgorithmName;
  /**
   * By default, floats in host memory are reduced in rank order and rounded once, so every backend gives the same bits.
   * `false` allows faster algorithms that do neither. On a device it is the default for f32 and f64, but not for narrow
   * floats, which accumulate in f32 there too. All ranks get the same result either way.
   */
  reproducible?: boolean;
  /**
   * A name for this call, which must be the same on every rank. It catches calls that ranks make in different orders.
   */
  label?: string;
}

/** The options of a collective that reduces. */
export interface ReduceOptions<D extends DType = DType> extends CallOptions<D> {
  /** How the ranks' elements are combined. The default is `'sum'`. */
  op?: Op<NoInfer<D>>;
}

/** The options of `scan` and `exclusiveScan`. */
export interface ScanOptions<D extends DType = DType> extends CallOptions<D> {
  /** How the ranks' elements are combined. The default is `'sum'`. */
  op?: Exclude<Op<NoInfer<D>>, 'avg'>;
}

/** A count of elements for each rank, in rank order. */
export type Counts = ArrayLike<number>;

/** The options of `recv`, `recvObject` and `probe`, which say what messages they match. */
export interface RecvOptions<D extends DType = DType> extends CallOptions<D> {
  /** The rank that sends the message, or `'any'`. */
  from: number | 'any';
  /** The tag that the message must have, or `'any'`. The default is 0. */
  tag?: number | 'any';
}

/** The options of `send` and `sendObject`. */
export interface SendOptions<D extends DType = DType> extends CallOptions<D> {
  /** The rank that receives the message. */
  to: number;
  /** A number by which the receiver picks the message, from 0 to 2^31 - 1. The default is 0. */
  tag?: number;
}

/** The options of `sendRecv`. Its `timeoutMs` and `signal` act as a send's do, and fail the communicator. */
export interface SendRecvOptions<D extends DType = DType> extends CallOptions<D> {
  /** The rank to send to. With `null`, as at the edge of a grid, nothing is sent. */
  to: number | null;
  /** The rank to receive from, or `'any'`. With `null`, nothing is received. */
  from: number | 'any' | null;
  /** The tag of the message that is sent. The default is 0. */
  tag?: number;
  /** The tag that the received message must have, or `'any'`. The default is `tag`. */
  recvTag?: number | 'any';
}

/** What `compose` takes besides its body. */
export interface ComposeOptions extends CallOptions {
  /** The name of the call. It must be the same on every rank, and appears in errors. */
  name: string;
  /** Any JSON value that must be the same on every rank, such as the call's arguments. */
  signature?: unknown;
  /** The buffers that the body reads. No other call may write them until the handle settles. */
  reads?: readonly Data[];
  /** The buffers that the body writes. No other call may use them until the handle settles. */
  writes?: readonly Data[];
}
