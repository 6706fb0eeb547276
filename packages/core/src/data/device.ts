import type { BuiltInOp, DataOf, DTypeOf, DTypesFor } from './data-types.js';
import type { ArrayOf, DType, TypedArray } from './dtypes.js';

/** The ops of `Device.reduce`. */
export type DeviceOp = 'sum' | 'prod' | 'min' | 'max' | 'and' | 'or' | 'xor';

export const DEVICE_OPS: readonly DeviceOp[] = ['sum', 'prod', 'min', 'max', 'and', 'or', 'xor'];

/** An array in a device's memory. */
export interface DeviceBuffer<D extends DType = DType> {
  /** The type of its elements. */
  readonly dtype: D;
  /** The number of its elements. */
  readonly length: number;
  /** Its size in bytes. */
  readonly byteLength: number;
  /** The device whose memory it is in. */
  readonly device: Device;
  /**
   * An object that all views of one allocation share. Tutti uses it, with `byteOffset`, to see that two views overlap.
   * Without them, it assumes that no two buffers overlap.
   */
  readonly storage?: object;
  /** Where this view starts in its allocation, in bytes. */
  readonly byteOffset?: number;
  /** Whether the buffer has been disposed, so that a call can refuse it at once. */
  readonly disposed?: boolean;
  /** A view of the same memory, from `begin` up to but not including `end`. Negative indices count from the end. */
  subarray(begin?: number, end?: number): DeviceBuffer<D>;
  /**
   * Frees the memory, after which no view of it can be used. On a view, it disposes only that view. Calling it again
   * does nothing.
   */
  dispose(): void;
}

/** A device's memory, such as a GPU's, and the reductions on it. Offsets and lengths count elements. */
export interface Device {
  /** The device's name, which appears in errors. */
  readonly name: string;
  /** Whether the device can hold `dtype` and, if `op` is given, reduce it with that op. */
  supports(dtype: DType, op?: BuiltInOp): boolean;
  /** Allocates a buffer of zeros. */
  alloc<D extends DType>(dtype: D, length: number): DeviceBuffer<D>;
  /** Allocates a buffer, and copies `array` into it. */
  upload<T extends TypedArray, D extends DTypesFor<T> = DTypeOf<T>>(
    array: T,
    options?: { dtype?: D },
  ): Promise<DeviceBuffer<D>>;
  /** Copies `array` into `buffer`, starting at `offset`. */
  write<D extends DType>(
    buffer: DeviceBuffer<D>,
    array: TypedArray & DataOf<NoInfer<D>>,
    offset?: number,
  ): Promise<void>;
  /** Copies a buffer, or `length` elements of it from `offset`, into a new typed array. */
  read<D extends DType>(buffer: DeviceBuffer<D>, offset?: number, length?: number): Promise<ArrayOf[D]>;
  /**
   * Fills `array` from `buffer`, starting at `offset` there, and resolves to `array`. Do not use the array until then.
   * A device of your own may leave this method out.
   */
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
