/** The communicator as its users see it. */
import type { CollectiveName } from '../../backend/engine.js';
import type { Capabilities } from '../../backend/link.js';
import type { Selection } from '../../backend/selection.js';
import type { Data, DataOf, DTypeOf, DTypesFor, HostArray, NewArray, OutOr } from '../../data/data-types.js';
import type { Device, DeviceBuffer } from '../../data/device.js';
import type { ArrayOf, DType, TypedArray } from '../../data/dtypes.js';
import type { TuttiError } from '../../errors.js';
import type { Op, ReduceOp } from '../../data/ops/reduction.js';
import type { CallLimits } from '../rpc/answers.js';
import type { ArrayOptions, DistributedArray } from '../arrays/types.js';
import type { GridOptions, Halo, NeighboursOptions } from '../grids/types.js';
import type { Grid } from './grid-type.js';
import type { Service } from '../services/types.js';
import type { Columns, Shuffled, ShuffleRoom } from '../shuffle/types.js';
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

/** The operations of a communicator. The body of a composed call is given them too. */
export interface Collectives {
  /** This rank's number, from 0 to `size - 1`. */
  readonly rank: number;
  /** The number of ranks. */
  readonly size: number;

  /** Gives every rank the reduction of all ranks' numbers. */
  allReduce(data: number, options?: ReduceOptions<'f64'>): Handle<number>;
  /** Gives every rank the reduction of all ranks' bigints, as signed 64-bit integers. */
  allReduce(data: bigint, options?: ReduceOptions<'i64'>): Handle<bigint>;
  /** Gives every rank the reduction of all ranks' data, element by element. It works in place unless `out` is given. */
  allReduce<T extends Data, D extends DTypesFor<T> = DTypeOf<T>, Out extends DataOf<D> = never>(
    data: T,
    options?: ReduceOptions<D> & { out?: Out },
  ): Handle<OutOr<NoInfer<Out>, T>>;

  /** Gives the root the reduction of all ranks' numbers, as f64, and the other ranks `undefined`. */
  reduce(data: number, options: ReduceOptions<'f64'> & { root: number }): Handle<number | undefined>;
  /** Gives the root the reduction of all ranks' bigints, as i64, and the other ranks `undefined`. */
  reduce(data: bigint, options: ReduceOptions<'i64'> & { root: number }): Handle<bigint | undefined>;
  /**
   * Gives the root the reduction of all ranks' data, in place unless `out` is given. No other rank's buffer changes.
   */
  reduce<T extends Data, D extends DTypesFor<T> = DTypeOf<T>, Out extends DataOf<D> = never>(
    data: T,
    options: ReduceOptions<D> & { root: number; out?: Out },
  ): Handle<OutOr<NoInfer<Out>, T> | undefined>;

  /** Gives every rank the root's number. The other ranks pass any number. */
  broadcast(data: number, options: CallOptions<'f64'> & { root: number }): Handle<number>;
  /** Gives every rank the root's bigint. The other ranks pass any bigint. */
  broadcast(data: bigint, options: CallOptions<'i64'> & { root: number }): Handle<bigint>;
  /** Copies the root's data over every other rank's. */
  broadcast<T extends Data>(data: T, options: CallOptions<DTypesFor<T>> & { root: number }): Handle<T>;

  /** Gives every rank all ranks' numbers, in rank order. */
  allGather(data: number, options?: CallOptions<'f64'> & { out?: Float64Array }): Handle<Float64Array>;
  /** Gives every rank all ranks' bigints, in rank order. */
  allGather(data: bigint, options?: CallOptions<'i64'> & { out?: BigInt64Array }): Handle<BigInt64Array>;
  /** Gives every rank all ranks' data, in rank order. */
  allGather<T extends Data, D extends DTypesFor<T> = DTypeOf<T>, Out extends DataOf<D> = never>(
    data: T,
    options?: CallOptions<D> & { out?: Out; counts?: Counts },
  ): Handle<OutOr<NoInfer<Out>, NewArray<T, D>>>;

  /** Gives the root all ranks' data, in rank order. */
  gather<T extends Data, D extends DTypesFor<T> = DTypeOf<T>, Out extends DataOf<D> = never>(
    data: T,
    options: CallOptions<D> & { root: number; out?: Out; counts?: Counts },
  ): Handle<OutOr<NoInfer<Out>, NewArray<T, D>> | undefined>;

  /** Gives rank r block r of the root's data. */
  scatter<Out extends Data, D extends DTypesFor<Out> = DTypeOf<Out>>(
    data: DataOf<NoInfer<D>> | undefined,
    options: CallOptions<D> & { root: number; out: Out; counts?: Counts },
  ): Handle<Out>;

  /** Gives rank r block r of the reduction. */
  reduceScatter<T extends Data, D extends DTypesFor<T> = DTypeOf<T>, Out extends DataOf<D> = never>(
    data: T,
    options?: ReduceOptions<D> & { out?: Out; counts?: Counts },
  ): Handle<OutOr<NoInfer<Out>, NewArray<T, D>>>;

  /** Gives rank r block r of every rank's data, in rank order. */
  allToAll<T extends Data, D extends DTypesFor<T> = DTypeOf<T>, Out extends DataOf<D> = never>(
    data: T,
    options?: CallOptions<D> & { out?: Out; sendCounts?: Counts; recvCounts?: Counts },
  ): Handle<OutOr<NoInfer<Out>, NewArray<T, D>>>;

  /**
   * As `allGather`, where the ranks do not know each other's lengths. `counts` says how many elements came from each.
   * If `out` has room for them all, `data` is its filled start. Otherwise it is a new array.
   */
  allGatherV<T extends Data, D extends DTypesFor<T> = DTypeOf<T>>(
    data: T,
    options?: CallOptions<D> & { out?: HostArray<NoInfer<D>> },
  ): Handle<{ data: NewArray<T, D>; counts: number[] }>;

  /**
   * As `allToAll`, where the receivers do not know the lengths. `counts` says how many elements came from each rank.
   * If `out` has room for them all, `data` is its filled start. Otherwise it is a new array.
   */
  allToAllV<T extends Data, D extends DTypesFor<T> = DTypeOf<T>>(
    data: T,
    sendCounts: Counts,
    options?: CallOptions<D> & { out?: HostArray<NoInfer<D>> },
  ): Handle<{ data: NewArray<T, D>; counts: number[] }>;

  /**
   * Sends row i of every column to rank `destinations[i]`. Gives the rows that came here, by sender and then by row.
   * `out` has room to reuse for some of the columns.
   */
  shuffle<C extends object & Columns<C>>(
    columns: C,
    destinations: ArrayLike<number>,
    options?: CallOptions<never> & { out?: ShuffleRoom<C> },
  ): Handle<Shuffled<C>>;

  /** Gives rank r the reduction of the numbers of ranks 0 to r. */
  scan(data: number, options?: ScanOptions<'f64'>): Handle<number>;
  /** Gives rank r the reduction of the bigints of ranks 0 to r. */
  scan(data: bigint, options?: ScanOptions<'i64'>): Handle<bigint>;
  /** Gives rank r the reduction of the data of ranks 0 to r, in place unless `out` is given. */
  scan<T extends Data, D extends DTypesFor<T> = DTypeOf<T>, Out extends DataOf<D> = never>(
    data: T,
    options?: ScanOptions<D> & { out?: Out },
  ): Handle<OutOr<NoInfer<Out>, T>>;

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

  /** Receives a message into the start of `out`. If `from` is `null`, it resolves at once with a `count` of 0. */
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
  /** Sends and receives with one handle. If `from` is `null`, nothing is received and `count` is 0. */
  sendRecv<T extends Data, Out extends Data>(
    data: T,
    out: Out,
    options: SendRecvOptions<DTypesFor<T> & DTypesFor<Out>>,
  ): Handle<{ from: number | null; tag: number; count: number }>;

  /** Waits as `recv` does, and describes the message without receiving it. An object's `count` is in bytes. */
  probe(options: RecvOptions<never>): Handle<{ from: number; tag: number; dtype: DType | 'object'; count: number }>;
  /**
   * Describes a message without receiving it. If `from` is `null`, it resolves at once, with a `count` of 0 and no
   * `dtype`.
   */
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
  /** Receives what `sendObject` sent. If `from` is `null`, it resolves at once with no `value`. */
  recvObject<T = unknown>(
    options: Omit<RecvOptions, 'from'> & { from: number | 'any' | null },
  ): Handle<{ from: number | null; tag: number; value: T | undefined }>;
  // This repeats the first overload, because `ReturnType` and `Parameters` read the last one.
  /** Receives what `sendObject` sent. */
  recvObject<T = unknown>(options: RecvOptions): Handle<{ from: number; tag: number; value: T }>;

  /**
   * Runs several operations as one collective, so that no other call can come between them. The body calls methods of
   * `inner`, yields a handle or an array of handles, and is resumed with their results. The handle resolves to what the
   * body returns.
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
  /** How many operations this rank has called. */
  readonly calls: number;
  /** How many bytes this rank has sent to others. */
  readonly bytesSent: number;
  /** How many bytes this rank has received from others. */
  readonly bytesReceived: number;
}

/** One rank's end of a group of ranks. */
export interface Communicator extends Collectives, AsyncDisposable {
  /** This rank's number among the world's ranks on its host. */
  readonly localRank: number;
  /** The backend's name. */
  readonly backend: string;
  /** Which backend was chosen, and why others were passed over. */
  readonly selection: Selection;
  /** What the backend can do in this world. */
  readonly capabilities: Capabilities;
  /** The first failure, with which every later operation rejects. */
  readonly error: TuttiError | undefined;
  /** In a pool's method, it fires when that call is cancelled or times out. Elsewhere, when the communicator fails or closes. */
  readonly signal: AbortSignal;
  /** After `split`, `dup`, `shrink` or `grow`: the rank that each member had in the parent, and -1 for a rank that has joined. */
  readonly parentRanks: readonly number[] | undefined;
  /**
   * In a job that can be joined: the address that a joining rank can give as `rendezvous` to reach it through this
   * rank.
   */
  readonly joinAddress: string | undefined;
  /** The backend's device: the GPU on `cuda`, and host memory on other backends. */
  readonly device: Required<Device>;

  /** Makes a communicator of the ranks that give the same `color`, ordered by `key` and then by rank. */
  split(options: CallOptions & { color: number; key?: number }): Handle<Communicator>;
  /** As with a number for `color`, but a rank that gives `null` joins no communicator, and gets `null`. */
  split(options: CallOptions & { color: number | null; key?: number }): Handle<Communicator | null>;
  /** Makes a communicator of the same ranks, whose calls are ordered and matched apart from this one's. */
  dup(options?: CallOptions): Handle<Communicator>;
  /**
   * After a failure, makes a communicator of the surviving ranks, each of which must call it. It waits `timeoutMs` for
   * a silent rank.
   */
  shrink(options?: CallOptions): Handle<Communicator>;
  /**
   * Makes a communicator of these ranks, followed by ranks that are joining. It waits for `ranks` of those, and after
   * `timeoutMs` admits as many as have come. Without `ranks`, it admits those that are already waiting.
   */
  grow(options?: CallOptions & { ranks?: number }): Handle<Communicator>;

  /** Memory that every rank can read, write and update atomically. Lengths may differ by rank. */
  window<D extends DType>(dtype: D, length: number, options?: CallOptions<never>): Handle<Window<D>>;

  /** One zeroed array of `length` elements, spread over the ranks, which all give the same arguments. */
  array<D extends DType>(dtype: D, length: number, options?: ArrayOptions): Handle<DistributedArray<D>>;

  /** Sets up sends and receives that will be exchanged many times, and checks once that they match. Collective. */
  neighbours(options: NeighboursOptions): Handle<Halo>;

  /** A zeroed grid of this `shape`, split into a block for each rank. All ranks give the same arguments. */
  grid<D extends DType>(dtype: D, shape: readonly number[], options?: GridOptions): Handle<Grid<D>>;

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
  /** Counts what this rank has done on the communicator so far. */
  stats(): Stats & {
    /** The calls that could not take the short path. Where ranks share no heap, that is all of them. */
    readonly slowCalls: number;
    /** The calls that took it, but had to return a pending handle and wait for a peer. */
    readonly waitedCalls: number;
    /** The time in which the program awaited a call on this communicator, and its thread had nothing else to run. */
    readonly waitMs: number;
  };
  /** Fails the communicator on every rank with `ERR_ABORTED`. It returns at once. */
  abort(reason?: unknown): void;
  /**
   * Waits for this rank's pending operations, and then leaves the communicator. It does not wait for other ranks to
   * close. Calling it again does nothing.
   */
  close(): Promise<void>;
}
