/** A window as its users see it. */
import type { HostArray } from '../data/data-types.js';
import type { ArrayOf, DType } from '../data/dtypes.js';
import type { Handle } from '../runtime/handle.js';
import type { CallOptions, WaitOptions } from './options.js';

/**
 * The atomic ops on elements of dtype `D`. Only dtypes of 32 and 64 bits have any, and only integers have the bitwise
 * ones.
 */
export type AtomicOp<D extends DType = DType> = D extends 'i32' | 'u32' | 'i64' | 'u64'
  ? 'add' | 'sub' | 'prod' | 'min' | 'max' | 'swap' | 'and' | 'or' | 'xor'
  : D extends 'f32' | 'f64'
    ? 'add' | 'sub' | 'prod' | 'min' | 'max' | 'swap'
    : never;

/** The value that an atomic reads from an element of dtype `D`: a bigint for 64-bit integers, and otherwise a number. */
export type CellValue<D extends DType> = D extends 'i64' | 'u64'
  ? bigint
  : D extends 'i32' | 'u32' | 'f32' | 'f64'
    ? number
    : never;
/** The value that an atomic takes. A 64-bit integer may be given as a bigint, or as a number that holds it exactly. */
export type AtomicOperand<D extends DType> = [CellValue<D>] extends [never] ? never : CellValue<D> | number;

/**
 * One rank's part of a window, from `win.at(rank)`. Offsets count elements. When a handle resolves, the access has
 * taken effect in that rank's memory.
 */
export interface WindowTarget<D extends DType = DType> {
  /** The number of elements in this part. */
  readonly length: number;
  /** Copies `data` into the part, starting at `offset`. */
  put(data: HostArray<D>, offset: number, options?: WaitOptions): Handle<void>;
  /** Fills `out` from the part, starting at `offset`, and resolves to `out`. */
  get<Out extends HostArray<D>>(out: Out, offset: number, options?: WaitOptions): Handle<Out>;
  /**
   * Combines each element of `data` into the part by `op`, starting at `offset`. Each element is updated atomically.
   */
  accumulate(op: AtomicOp<D>, data: HostArray<D>, offset: number, options?: WaitOptions): Handle<void>;
  /** Atomically combines `value` into the element at `offset`. */
  atomic(op: AtomicOp<D>, offset: number, value: AtomicOperand<D>, options?: WaitOptions): Handle<void>;
  /** As `atomic`, and resolves to the value that the element held just before. */
  fetch(op: AtomicOp<D>, offset: number, value: AtomicOperand<D>, options?: WaitOptions): Handle<CellValue<D>>;
  /** Reads the element at `offset` atomically. */
  load(offset: number, options?: WaitOptions): Handle<CellValue<D>>;
  /** Atomically stores `next` if the element at `offset` has the same bits as `expected`. `ok` says whether it did. */
  compareExchange(
    offset: number,
    expected: AtomicOperand<D>,
    next: AtomicOperand<D>,
    options?: WaitOptions,
  ): Handle<{ ok: boolean; previous: CellValue<D> }>;
  /** As `atomic`, but returns no handle, which is cheaper. The window's `flush` waits for it and reports its errors. */
  post(op: AtomicOp<D>, offset: number, value: AtomicOperand<D>): void;
}

/** Memory that every rank can read, write and update atomically, without a matching call by the rank that owns it. */
export interface Window<D extends DType = DType> extends AsyncDisposable {
  /**
   * This rank's part, which starts as zeros. To see other ranks' writes, let them finish and then pass a barrier. It
   * must not be used after `close`.
   */
  readonly local: ArrayOf[D];
  /** Makes the same access to every rank's part, this rank's included. */
  readonly all: Pick<WindowTarget<D>, 'put' | 'atomic' | 'post'>;
  /** The part of one rank. */
  at(rank: number): WindowTarget<D>;
  /** Resolves once every access that this rank has started, `post` included, has taken effect. */
  flush(options?: WaitOptions): Handle<void>;
  /** Flushes, and then frees the memory. Every rank must call it. */
  close(options?: CallOptions<never>): Handle<void>;
}
