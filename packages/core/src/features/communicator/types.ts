/** The communicator as its users see it. */
import type { CollectiveName } from '../../backend/engine.js';
import type { Capabilities } from '../../backend/link.js';
import type { Selection } from '../../backend/selection.js';
import type { Data, DataOf, DTypeOf, DTypesFor, Fresh, Written } from '../../data/data-types.js';
import type { Device, DeviceBuffer } from '../../data/device.js';
import type { ArrayOf, DType, TypedArray } from '../../data/dtypes.js';
import type { TuttiError } from '../../errors.js';
import type { Op, ReduceOp } from '../../data/ops/reduction.js';
import type { CallLimits } from '../rpc/answers.js';
import type { ArrayOptions, DistributedArray } from '../arrays/types.js';
import type { Service } from '../services/types.js';
import type { Columns, Shuffled } from '../shuffle/types.js';
import type { Handle } from '../../runtime/handle.js';
import type { Window } from '../../api/window-types.js';

import type {
  AlgorithmName,
  CallOptions,
  ComposeOptions,
  Counts,
  RecvOptions,
  ReduceOptions,
  ScanOptions,
  SendOptions,
  SendRecvOptions,
} from '../../api/options.js';

/** The operations of a communicator, which the body of a composed call has too. */
export interface Collectives {
  readonly rank: number;
  readonly size: number;

  /** Gives every rank the reduction of all ranks' data, in place unless `out` is given. */
  allReduce(data: number, options?: ReduceOptions<'f64'>): Handle<number>;
  allReduce(data: bigint, options?: ReduceOptions<'i64'>): Handle<bigint>;
  allReduce<T extends Data, D extends DTypesFor<T> = DTypeOf<T>, Out extends DataOf<D> = never>(
    data: T,
    options?: ReduceOptions<D> & { out?: Out },
  ): Handle<Written<NoInfer<Out>, T>>;

  /** Gives the root the reduction. No other rank's buffer changes. */
  reduce<T extends Data, D extends DTypesFor<T> = DTypeOf<T>, Out extends DataOf<D> = never>(
    data: T,
    options: ReduceOptions<D> & { root: number; out?: Out },
  ): Handle<Written<NoInfer<Out>, T> | undefined>;

  /** Gives every rank the root's number. The other ranks pass any number, or any bigint where the root does. */
  broadcast(data: number, options: CallOptions<'f64'> & { root: number }): Handle<number>;
  broadcast(data: bigint, options: CallOptions<'i64'> & { root: number }): Handle<bigint>;
  /** Copies the root's data over every other rank's. */
  broadcast<T extends Data>(data: T, options: CallOptions<DTypesFor<T>> & { root: number }): Handle<T>;

  /** Gives every rank all ranks' numbers, in rank order. */
  allGather(data: number, options?: CallOptions<'f64'> & { out?: Float64Array }): Handle<Float64Array>;
  allGather(data: bigint, options?: CallOptions<'i64'> & { out?: BigInt64Array }): Handle<BigInt64Array>;
  /** Gives every rank all ranks' data, in rank order. */
  allGather<T extends Data, D extends DTypesFor<T> = DTypeOf<T>, Out extends DataOf<D> = never>(
    data: T,
    options?: CallOptions<D> & { out?: Out; counts?: Counts },
  ): Handle<Written<NoInfer<Out>, Fresh<T, D>>>;

  /** Gives the root all ranks' data, in rank order. */
  gather<T extends Data, D extends DTypesFor<T> = DTypeOf<T>, Out extends DataOf<D> = never>(
    data: T,
    options: CallOptions<D> & { root: number; out?: Out; counts?: Counts },
  ): Handle<Written<NoInfer<Out>, Fresh<T, D>> | undefined>;

  /** Gives rank r block r of the root's data. */
  scatter<Out extends Data, D extends DTypesFor<Out> = DTypeOf<Out>>(
    data: DataOf<NoInfer<D>> | undefined,
    options: CallOptions<D> & { root: number; out: Out; counts?: Counts },
  ): Handle<Out>;

  /** Gives rank r block r of the reduction. */
  reduceScatter<T extends Data, D extends DTypesFor<T> = DTypeOf<T>, Out extends DataOf<D> = never>(
    data: T,
    options?: ReduceOptions<D> & { out?: Out; counts?: Counts },
  ): Handle<Written<NoInfer<Out>, Fresh<T, D>>>;

  /** Gives rank r block r of every rank's data, in rank order. */
  allToAll<T extends Data, D extends DTypesFor<T> = DTypeOf<T>, Out extends DataOf<D> = never>(
    data: T,
    options?: CallOptions<D> & { out?: Out; sendCounts?: Counts; recvCounts?: Counts },
  ): Handle<Written<NoInfer<Out>, Fresh<T, D>>>;

  /** `allGather` of lengths that the receivers do not know. */
  allGatherV<T extends Data, D extends DTypesFor<T> = DTypeOf<T>>(
    data: T,
    options?: CallOptions<D>,
  ): Handle<{ data: Fresh<T, D>; counts: number[] }>;

  /** `allToAll` of lengths that the receivers do not know. */
  allToAllV<T extends Data, D extends DTypesFor<T> = DTypeOf<T>>(
    data: T,
    sendCounts: Counts,
    options?: CallOptions<D>,
  ): Handle<{ data: Fresh<T, D>; counts: number[] }>;

  /** Sends row i of every column to rank `destinations[i]`. Gives the rows that came here, by sender and then by row. */
  shuffle<C extends object & Columns<C>>(
    columns: C,
    destinations: ArrayLike<number>,
    options?: CallOptions<never>,
  ): Handle<Shuffled<C>>;

  /** Gives rank r the reduction of ranks 0 to r, in place unless `out` is given. */
  scan(data: number, options?: ScanOptions<'f64'>): Handle<number>;
  scan(data: bigint, options?: ScanOptions<'i64'>): Handle<bigint>;
  scan<T extends Data, D extends DTypesFor<T> = DTypeOf<T>, Out extends DataOf<D> = never>(
    data: T,
    options?: ScanOptions<D> & { out?: Out },
  ): Handle<Written<NoInfer<Out>, T>>;

  /** Gives rank r the reduction of the ranks below it, and rank 0 the op's identity. */
  readonly exclusiveScan: Collectives['scan'];

  /** Reduces many buffers of any dtypes in place, fusing short ones into buckets of `bucketBytes` (1 MiB by default). */
  allReduceBucketed<const List extends readonly Data[]>(
    list: List,
    options?: CallOptions & { op?: Op<DTypesFor<List[number]>>; bucketBytes?: number },
  ): Handle<List>;

  /** Finishes once every rank has called it. */
  barrier(options?: CallOptions): Handle<void>;

  /** Sends a message. It may wait for its receive. To `null` it sends nothing, and is done at once. */
  send<T extends Data>(data: T, options: Omit<SendOptions<DTypesFor<T>>, 'to'> & { to: number | null }): Handle<void>;

  /** As below, from a peer that may be `null`. It is then done at once, with a `count` of 0. */
  recv<T extends Data, From extends number | 'any' | null>(
    out: T,
    options: Omit<RecvOptions<DTypesFor<T>>, 'from'> & { from: From } & (null extends From ? unknown : never),
  ): Handle<{ from: number | null; tag: number; count: number }>;
  /** Receives a message into the start of `out`. It has no default timeout. */
  recv<T extends Data>(
    out: T,
    options: RecvOptions<DTypesFor<T>>,
  ): Handle<{ from: number; tag: number; count: number }>;

  /** A send and a receive with one handle, which resolves as `recv`'s does once both are done. The buffers may overlap. */
  sendRecv<T extends Data, Out extends Data>(
    data: T,
    out: Out,
    options: SendRecvOptions<DTypesFor<T> & DTypesFor<Out>> & { from: number | 'any' },
  ): Handle<{ from: number; tag: number; count: number }>;
  sendRecv<T extends Data, Out extends Data>(
    data: T,
    out: Out,
    options: SendRecvOptions<DTypesFor<T> & DTypesFor<Out>>,
  ): Handle<{ from: number | null; tag: number; count: number }>;

  /** Waits as `recv` does, and describes the message without receiving it. An object's `count` is in bytes. */
  probe(options: RecvOptions<never>): Handle<{ from: number; tag: number; dtype: DType | 'object'; count: number }>;
  /** From `null` it is done at once, with a `count` of 0 and no `dtype`. */
  probe(
    options: Omit<RecvOptions<never>, 'from'> & { from: number | 'any' | null },
  ): Handle<{ from: number | null; tag: number; dtype: DType | 'object' | undefined; count: number }>;

  /** Gives every rank a structured clone of the root's value. */
  broadcastObject<T>(value: T | undefined, options: CallOptions & { root: number }): Handle<T>;
  /** Gives every rank a structured clone of every rank's value. */
  allGatherObject<T>(value: T, options?: CallOptions): Handle<T[]>;
  /** Gives the root a structured clone of every rank's value. */
  gatherObject<T>(value: T, options: CallOptions & { root: number }): Handle<T[] | undefined>;
  /** Gives rank r a structured clone of the root's `list[r]`. */
  scatterObject<T>(list: readonly T[] | undefined, options: CallOptions & { root: number }): Handle<T>;
  /** Gives rank r a structured clone of every rank's `list[r]`, in rank order. */
  allToAllObject<T>(list: readonly T[], options?: CallOptions): Handle<T[]>;
  /** Folds clones of all ranks' values in rank order, by rank 0's `merge`, and gives every rank a clone of the result. */
  allReduceObject<T>(value: T, merge: (left: T, right: T) => T, options?: CallOptions): Handle<T>;
  /** Sends a structured clone of a value. To `null` it sends nothing, and is done at once. */
  sendObject(value: unknown, options: Omit<SendOptions, 'to'> & { to: number | null }): Handle<void>;
  /** Receives what `sendObject` sent. */
  recvObject<T = unknown>(options: RecvOptions): Handle<{ from: number; tag: number; value: T }>;
  /** From `null` it is done at once, with no `value`. */
  recvObject<T = unknown>(
    options: Omit<RecvOptions, 'from'> & { from: number | 'any' | null },
  ): Handle<{ from: number | null; tag: number; value: T | undefined }>;
  /** The first form again, as `ReturnType` and `Parameters` read the last. */
  recvObject<T = unknown>(options: RecvOptions): Handle<{ from: number; tag: number; value: T }>;

  /**
   * Makes several rounds one collective, with one place in the order. The body calls `inner`, yields a handle or
   * an array of them, and is resumed with the results. What it returns is the result.
   */
  compose<T>(
    options: ComposeOptions,
    // eslint-disable-next-line @typescript-eslint/no-explicit-any -- a generator has one type for all that it is resumed with
    body: (inner: Collectives) => Generator<Handle<unknown> | readonly Handle<unknown>[], T, any>,
  ): Handle<T>;

  /** A zeroed array in the backend's fastest host memory. It lasts until `free`, even past `close`. */
  alloc<D extends DType>(dtype: D, length: number): ArrayOf[D];
  /** Frees an array that `alloc` returned. */
  free(array: TypedArray): void;
}

/** What a communicator has done. Bytes are those of the data, and leave out what a rank keeps for itself. */
export interface Stats {
  readonly calls: number;
  readonly bytesSent: number;
  readonly bytesReceived: number;
}

/** One rank's end of a group of ranks. */
export interface Communicator extends Collectives, AsyncDisposable {
  /** This rank's number among the world's ranks on its host. */
  readonly localRank: number;
  /** The backend's name. */
  readonly backend: string;
  readonly selection: Selection;
  readonly capabilities: Capabilities;
  /** The first failure, with which every later operation rejects. */
  readonly error: TuttiError | undefined;
  /** After `split`, `dup`, `shrink` or `grow`: the rank that each member had in the parent, and -1 for a newcomer. */
  readonly parentRanks: readonly number[] | undefined;
  /** In a job that accepts newcomers: what they can give as `rendezvous` to reach it through this rank. */
  readonly joinAddress: string | undefined;
  /** The GPU on cuda, and host memory elsewhere. */
  readonly device: Required<Device>;

  /** A communicator of the ranks with the same `color`, ordered by `key` and then by rank. A null color joins none. */
  split(options: CallOptions & { color: number; key?: number }): Handle<Communicator>;
  split(options: CallOptions & { color: number | null; key?: number }): Handle<Communicator | null>;
  /** A communicator of the same ranks, with an order of its own. */
  dup(options?: CallOptions): Handle<Communicator>;
  /** A communicator of the survivors, each of which must call it. It waits `timeoutMs` for a silent rank. */
  shrink(options?: CallOptions): Handle<Communicator>;
  /**
   * A communicator of these ranks and then of newcomers. It waits for `ranks` of those, and at `timeoutMs` takes whoever
   * has come. Without `ranks` it takes whoever is waiting.
   */
  grow(options?: CallOptions & { ranks?: number }): Handle<Communicator>;

  /** Memory that every rank can read, write and update atomically. Lengths may differ by rank. */
  window<D extends DType>(dtype: D, length: number, options?: CallOptions<never>): Handle<Window<D>>;

  /** One zeroed array of `length` elements, spread over the ranks, which all give the same arguments. */
  array<D extends DType>(dtype: D, length: number, options?: ArrayOptions): Handle<DistributedArray<D>>;

  /** Functions that any rank can call on any other. Every rank gives the same names. */
  service<Handlers extends object>(
    handlers: Handlers,
    options?: CallLimits & { label?: string },
  ): Handle<Service<Handlers>>;

  /** An op that multiplies this rank's input by `scalar` before summing. */
  preMulSum<D extends DType>(scalar: number | bigint | DeviceBuffer<NoInfer<D>>, dtype: D): ReduceOp<D>;
  /** The algorithm that a call would use, and why. `count` is the length of its `data`, and `device` where that is. */
  explain<D extends DType>(
    collective: CollectiveName,
    call?: {
      dtype: D;
      count: number;
      op?: Op<NoInfer<D>>;
      reproducible?: boolean;
      algorithm?: AlgorithmName;
      device?: Device;
    },
  ): { algorithm: AlgorithmName | 'nccl'; reason: string };
  stats(): Stats & {
    /** The calls that could not take the short path. Where ranks share no heap, that is all of them. */
    readonly slowCalls: number;
    /** The calls that took it, but had to return a pending handle and wait for a peer. */
    readonly waitedCalls: number;
  };
  /** Fails the communicator on every rank with `ERR_ABORTED`. It returns at once. */
  abort(reason?: unknown): void;
  /** Waits for this rank's pending operations, then leaves. Local and idempotent. */
  close(): Promise<void>;
}
