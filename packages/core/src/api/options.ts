/** The options of a communicator's calls. */
import type { Data } from '../data/data-types.js';
import type { DType } from '../data/dtypes.js';
import type { Op } from '../data/ops/reduction.js';

/** The algorithms that a call can be made to use. */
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

/** What every operation takes. */
export interface CallOptions<D extends DType = DType> {
  /** The narrow float whose bits a `Uint16Array` or `Uint8Array` holds. */
  dtype?: D;
  /** Forces an algorithm. One that cannot run the call is an error. */
  algorithm?: AlgorithmName;
  /** `false` waives rank order and single rounding. All ranks still get the same bits. It is the default on a device. */
  reproducible?: boolean;
  /** Must be the same on every rank, which catches calls made in another order. */
  label?: string;
  /** Fails the communicator, except on a receive, which it cancels alone. */
  signal?: AbortSignal;
  timeoutMs?: number;
}

/** The options of a collective that reduces. */
export interface ReduceOptions<D extends DType = DType> extends CallOptions<D> {
  /** `sum` by default. */
  op?: Op<NoInfer<D>>;
}

/** The options of `scan` and `exclusiveScan`. */
export interface ScanOptions<D extends DType = DType> extends CallOptions<D> {
  /** `sum` by default. */
  op?: Exclude<Op<NoInfer<D>>, 'avg'>;
}

/** The length of each rank's block. */
export type Counts = ArrayLike<number>;

/** Where a receive looks for its message. */
export interface RecvOptions<D extends DType = DType> extends CallOptions<D> {
  from: number | 'any';
  /** 0 by default. */
  tag?: number | 'any';
}

/** The options of `send` and `sendObject`. */
export interface SendOptions<D extends DType = DType> extends CallOptions<D> {
  to: number;
  /** From 0, the default, to 2^31 - 1. */
  tag?: number;
}

/** The options of `sendRecv`. Its `timeoutMs` and `signal` act as a send's do, and fail the communicator. */
export interface SendRecvOptions<D extends DType = DType> extends CallOptions<D> {
  /** Either peer may be `null`, as at the edge of a grid. That half of the call then does nothing. */
  to: number | null;
  from: number | 'any' | null;
  /** 0 by default. */
  tag?: number;
  /** `tag` by default. */
  recvTag?: number | 'any';
}

/** What `compose` takes besides its body. */
export interface ComposeOptions extends CallOptions {
  /** Ranks compare the name and the signature, which is any JSON value. */
  name: string;
  signature?: unknown;
  /** The buffers that the body uses. They are busy from the call until its handle settles. */
  reads?: readonly Data[];
  writes?: readonly Data[];
}
