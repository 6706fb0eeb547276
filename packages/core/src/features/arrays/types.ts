/** An array across ranks as its users see it. */
import type { Written } from '../../data/data-types.js';
import type { ArrayOf, DType, NarrowDType } from '../../data/dtypes.js';
import type { Op } from '../../data/ops/reduction.js';
import type { Handle } from '../../runtime/handle.js';
import type { CallOptions } from '../../api/options.js';
import type { AtomicOp, Host, Limits, Operand } from '../../api/window-types.js';

type Indices = ArrayOf[Exclude<DType, 'f32' | NarrowDType>] | Uint8ClampedArray;

/** What `comm.array` takes. */
export interface ArrayOptions extends Limits, Pick<CallOptions, 'label'> {
  /** `block`, the default, gives each rank ceil(length / size) adjacent elements. `cyclic` deals them out in turn. */
  layout?: 'block' | 'cyclic';
}

/** One array whose elements are spread over the ranks. Any rank reads and changes any of them, many at a time. */
export interface DistributedArray<D extends DType = DType> extends AsyncDisposable {
  /** The number of elements on all ranks together. */
  readonly length: number;
  /** This rank's elements, zeroed at first. Read it after the writers have finished and a barrier, and before `close`. */
  readonly local: ArrayOf[D];
  /** The rank that holds an element. */
  ownerOf(index: number): number;
  /** The index in the whole array of an element of `local`. */
  indexOf(localIndex: number): number;
  /** Gives the element at each index. */
  get<Out extends Host<D> = never>(
    indices: Indices,
    options?: Limits & { out?: Out },
  ): Handle<Written<NoInfer<Out>, ArrayOf[D]>>;
  /** Stores a value at each index. Of those for one index, the last stays. */
  put(indices: Indices, values: Host<D>, options?: Limits): Handle<void>;
  /** Applies `op` atomically at each index, with its own value or with one for all. Repeated indices each count. */
  update(op: AtomicOp<D>, indices: Indices, values: Host<D> | Operand<D>, options?: Limits): Handle<void>;
  /** As `update`, and gives what each element held just before. */
  fetch(op: AtomicOp<D>, indices: Indices, values: Host<D> | Operand<D>, options?: Limits): Handle<ArrayOf[D]>;
  /** Gives the elements from `begin` up to, and without, `end`. */
  read(begin: number, end: number, options?: Limits): Handle<ArrayOf[D]>;
  /** Stores `data` from `begin` on. */
  write(begin: number, data: Host<D>, options?: Limits): Handle<void>;
  /** Waits for the accesses that any rank has started, and reduces all elements to one value, on every rank. Collective. */
  reduce(op?: Op<D>, options?: Limits & Pick<CallOptions, 'label'>): Handle<D extends 'i64' | 'u64' ? bigint : number>;
  /** Waits for this rank's accesses, and frees the memory once every rank has called it. Collective. */
  close(options?: Limits & Pick<CallOptions, 'label'>): Handle<void>;
}
