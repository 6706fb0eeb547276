/** A window as its users see it. */
import type { DataOf } from '../data/data-types.js';
import type { ArrayOf, DType, TypedArray } from '../data/dtypes.js';
import type { Handle } from '../runtime/handle.js';
import type { CallOptions } from './options.js';

type Arithmetic = 'add' | 'sub' | 'prod' | 'min' | 'max' | 'swap';

/** The atomic ops of a dtype. Only those of 32 and 64 bits have any. */
export type AtomicOp<D extends DType = DType> = D extends 'i32' | 'u32' | 'i64' | 'u64'
  ? Arithmetic | 'and' | 'or' | 'xor'
  : D extends 'f32' | 'f64'
    ? Arithmetic
    : never;

type Cell<D extends DType> = D extends 'i64' | 'u64'
  ? bigint
  : D extends 'i32' | 'u32' | 'f32' | 'f64'
    ? number
    : never;
/** A 64-bit integer may be given as a number that holds it exactly. */
export type Operand<D extends DType> = [Cell<D>] extends [never] ? never : Cell<D> | number;
export type Host<D extends DType> = Extract<DataOf<D>, TypedArray>;
export type Limits = Pick<CallOptions, 'signal' | 'timeoutMs'>;

/** One rank's part of a window. Offsets count elements, and a settled handle means that its memory has changed. */
export interface WindowTarget<D extends DType = DType> {
  /** The number of elements in this part. */
  readonly length: number;
  /** Copies `data` into the part. */
  put(data: Host<D>, offset: number, options?: Limits): Handle<void>;
  /** Fills `out` from the part. */
  get<Out extends Host<D>>(out: Out, offset: number, options?: Limits): Handle<Out>;
  /** Applies `op` to each of a run of cells, with the elements of `data`. It is atomic for each cell. */
  accumulate(op: AtomicOp<D>, data: Host<D>, offset: number, options?: Limits): Handle<void>;
  /** Applies `op` to one cell. */
  atomic(op: AtomicOp<D>, offset: number, value: Operand<D>, options?: Limits): Handle<void>;
  /** Applies `op` to one cell, and gives its previous value. */
  fetch(op: AtomicOp<D>, offset: number, value: Operand<D>, options?: Limits): Handle<Cell<D>>;
  /** Reads one cell atomically. */
  load(offset: number, options?: Limits): Handle<Cell<D>>;
  /** Stores `next` if the cell has the bits of `expected`. */
  compareExchange(
    offset: number,
    expected: Operand<D>,
    next: Operand<D>,
    options?: Limits,
  ): Handle<{ ok: boolean; previous: Cell<D> }>;
  /** `atomic` without a handle. The window's `flush` completes it and reports its errors. */
  post(op: AtomicOp<D>, offset: number, value: Operand<D>): void;
}

/** Memory that the ranks of a communicator reach without a call on its owner's side. */
export interface Window<D extends DType = DType> extends AsyncDisposable {
  /** This rank's part, zeroed at first. Read it after the writers have finished and a barrier, and before `close`. */
  readonly local: ArrayOf[D];
  /** Every rank's part at once, this one's too. */
  readonly all: Pick<WindowTarget<D>, 'put' | 'atomic' | 'post'>;
  /** The part of one rank. */
  at(rank: number): WindowTarget<D>;
  /** Finishes once every access that this rank has started, `post` included, has changed its target. */
  flush(options?: Limits): Handle<void>;
  /** Flushes, and frees the memory once every rank has called it. Collective. */
  close(options?: CallOptions<never>): Handle<void>;
}
