/** The types that tie a buffer to its dtype, so that a wrong op or output fails to compile. */
import type { DeviceBuffer } from './device.js';
import type { ArrayOf, DType, FloatDType, NativeF16, TypedArray } from './dtypes.js';

/** The built-in ops for dtype `D`. `'avg'` is for floats only, and the bitwise ops are for integers only. */
export type BuiltInOp<D extends DType = DType> =
  'sum' | 'prod' | 'min' | 'max' | (D extends FloatDType ? 'avg' : 'and' | 'or' | 'xor');

/** A buffer that a collective takes: a typed array, or an array in a device's memory. */
export type Data = TypedArray | DeviceBuffer;

/** The dtype of a buffer of type `T`. For example, `DTypeOf<Float32Array>` is `'f32'`. */
export type DTypeOf<T> = T extends { readonly dtype: infer D extends DType }
  ? D
  : T extends Uint8ClampedArray
    ? 'u8'
    : T extends NativeF16
      ? 'f16'
      : { [D in DType]: T extends ArrayOf[D] ? D : never }[DType];

/**
 * What the `dtype` option may be for a buffer of type `T`: the buffer's own dtype, or a narrow float whose bits it can
 * hold.
 */
export type DTypesFor<T> =
  | DTypeOf<T>
  | (T extends { readonly dtype: DType }
      ? never
      : T extends Uint16Array
        ? 'f16' | 'bf16'
        : T extends Uint8Array
          ? 'f8e4m3' | 'f8e5m2'
          : never);

/** The buffers that can hold elements of dtype `D`, in host memory or on a device. */
export type DataOf<D extends DType> =
  | ArrayOf[D]
  | DeviceBuffer<D>
  | (D extends 'f16' ? NativeF16 : D extends 'u8' ? Uint8ClampedArray : never)
  | (D extends 'f16' | 'bf16'
      ? Uint16Array & { readonly dtype?: undefined }
      : D extends 'f8e4m3' | 'f8e5m2'
        ? Uint8Array & { readonly dtype?: undefined }
        : never);

/** The typed arrays that can hold elements of dtype `D`. */
export type HostArray<D extends DType> = Extract<DataOf<D>, TypedArray>;

/** The new typed array in which a collective returns elements of dtype `D` that came from a buffer of type `T`. */
export type NewArray<T, D extends DType> = T extends NativeF16
  ? NativeF16
  : T extends Uint8ClampedArray
    ? Uint8ClampedArray
    : ArrayOf[D];

/** The result of a call with an `out` option: `Out` if that was given, and `Otherwise` if it was not. */
export type OutOr<Out, Otherwise> = [Out] extends [never] ? Otherwise : Out;
