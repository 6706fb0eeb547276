import type { BuiltInOp, DataOf, DTypeOf, DTypesFor } from './data-types.js';
import type { ArrayOf, DType, TypedArray } from './dtypes.js';

export const DEVICE_OPS = ['sum', 'prod', 'min', 'max', 'and', 'or', 'xor'] as const;
/** The ops of `Device.reduce`. */
export type DeviceOp = (typeof DEVICE_OPS)[number];

/** An array in a device's memory. */
export interface DeviceBuffer<D extends DType = DType> {
  readonly dtype: D;
  readonly length: number;
  readonly byteLength: number;
  readonly device: Device;
  /**
   * One object for all views of an allocation, and this view's place in it. By these Tutti sees that two views overlap.
   * Without them, it takes each buffer for memory of its own.
   */
  readonly storage?: object;
  readonly byteOffset?: number;
  /** Lets a call refuse a disposed buffer at once. */
  readonly disposed?: boolean;
  /** A view of the same memory, from `begin` up to `end`. Negative ones count from the end. */
  subarray(begin?: number, end?: number): DeviceBuffer<D>;
  /** Frees the memory, which ends every view of it. On a view, ends that view alone. Idempotent. */
  dispose(): void;
}

/** Memory, and the reductions on it. Offsets and lengths count elements. */
export interface Device {
  readonly name: string;
  supports(dtype: DType, op?: BuiltInOp): boolean;
  /** A zeroed buffer. */
  alloc<D extends DType>(dtype: D, length: number): DeviceBuffer<D>;
  /** A new buffer holding a copy of `array`. */
  upload<T extends TypedArray, D extends DTypesFor<T> = DTypeOf<T>>(
    array: T,
    options?: { dtype?: D },
  ): Promise<DeviceBuffer<D>>;
  write<D extends DType>(
    buffer: DeviceBuffer<D>,
    array: TypedArray & DataOf<NoInfer<D>>,
    offset?: number,
  ): Promise<void>;
  /** A copy in a new plain array. */
  read<D extends DType>(buffer: DeviceBuffer<D>, offset?: number, length?: number): Promise<ArrayOf[D]>;
  /** Fills `array` from `offset` on, and resolves to it. Leave the array alone until then. A device of your own may omit it. */
  readInto?<D extends DType, T extends TypedArray & DataOf<NoInfer<D>>>(
    buffer: DeviceBuffer<D>,
    array: T,
    offset?: number,
  ): Promise<T>;
  /** `destination[offset + i] op= source[i]` for each i below `length`, which is all of `source` by default. */
  reduce<D extends DType>(
    op: Exclude<BuiltInOp<NoInfer<D>>, 'avg'>,
    source: DeviceBuffer<D>,
    destination: DeviceBuffer<NoInfer<D>>,
    options?: { offset?: number; length?: number },
  ): Promise<void>;
  /** Resolves once all work given to the device has finished. */
  synchronize(): Promise<void>;
}
