/** An array across ranks as its users see it. */
import type { HostArray, OutOr } from '../../data/data-types.js';
import type { ArrayOf, DType, NarrowDType } from '../../data/dtypes.js';
import type { Op } from '../../data/ops/reduction.js';
import type { Handle } from '../../runtime/handle.js';
import type { CallOptions, WaitOptions } from '../../api/options.js';
import type { AtomicOp, AtomicOperand } from '../../api/window-types.js';

/** Indices into a `DistributedArray`: any typed array of integers, or a `Float64Array` of whole numbers. */
export type IndexArray = ArrayOf[Exclude<DType, 'f32' | NarrowDType>] | Uint8ClampedArray;

/** The options of `comm.array`. */
export interface ArrayOptions extends WaitOptions, Pick<CallOptions, 'label'> {
  /**
   * Which rank holds which elements. `'block'`, the default, gives each rank ceil(length / size) adjacent elements.
   * `'cyclic'` gives element i to rank i % size.
   */
  layout?: 'block' | 'cyclic';
}

/** One array whose elements are spread over the ranks. Any rank reads and changes any of them, many at a time. */
export interface DistributedArray<D extends DType = DType> extends AsyncDisposable {
  /** The number of elements on all ranks together. */
  readonly length: number;
  /**
   * This rank's elements, which start as zeros. To see other ranks' writes, let them finish and then pass a barrier. It
   * must not be used after `close`.
   */
  readonly local: ArrayOf[D];
  /** The rank that holds an element. */
  ownerOf(index: number): number;
  /** The index in the whole array of an element of `local`. */
  indexOf(localIndex: number): number;
  /** Resolves to the element at each index, in `out` if that is given and otherwise in a new array. */
  get<Out extends HostArray<D> = never>(
    indices: IndexArray,
    options?: WaitOptions & { out?: Out },
  ): Handle<OutOr<NoInfer<Out>, ArrayOf[D]>>;
  /** Stores a value at each index. If an index is repeated, its last value stays. */
  put(indices: IndexArray, values: HostArray<D>, options?: WaitOptions): Handle<void>;
  /**
   * Atomically combines a value into the element at each index. `values` is an array with a value for each index, or
   * one value for all. An index that is repeated is updated each time.
   */
  update(
    op: AtomicOp<D>,
    indices: IndexArray,
    values: HostArray<D> | AtomicOperand<D>,
    options?: WaitOptions,
  ): Handle<void>;
  /** As `update`, and gives what each element held just before. */
  fetch(
    op: AtomicOp<D>,
    indices: IndexArray,
    values: HostArray<D> | AtomicOperand<D>,
    options?: WaitOptions,
  ): Handle<ArrayOf[D]>;
  /** Gives the elements from `begin` up to, and without, `end`. */
  read(begin: number, end: number, options?: WaitOptions): Handle<ArrayOf[D]>;
  /** Stores `data` from `begin` on. */
  write(begin: number, data: HostArray<D>, options?: WaitOptions): Handle<void>;
  /**
   * Waits for the accesses that any rank has started, and gives every rank the reduction of all the elements. Every
   * rank must call it.
   */
  reduce(
    op?: Op<D>,
    options?: WaitOptions & Pick<CallOptions, 'label'>,
  ): Handle<D extends 'i64' | 'u64' ? bigint : number>;
  /** Waits for this rank's accesses, and then frees the memory. Every rank must call it. */
  close(options?: WaitOptions & Pick<CallOptions, 'label'>): Handle<void>;
}
