/** The types that tie a buffer to its dtype, so that a wrong op or output fails to compile. */
import type { DeviceBuffer } from './device.js';
import type { ArrayOf, DType, FloatDType, NativeF16, TypedArray } from './dtypes.js';

/** The ops that are built in for a dtype. */
export type BuiltInOp<D extends DType = DType> =
  'sum' | 'prod' | 'min' | 'max' | (D extends FloatDType ? 'avg' : 'and' | 'or' | 'xor');

/** Anything that a collective takes. */
export type Data = TypedArray | DeviceBuffer;

type PlainDTypeOf<T> = { [D in DType]: T extends ArrayOf[D] ? D : never }[DType];

/** The dtype of an array's class, or of a device buffer. */
export type DTypeOf<T> = T extends { readonly dtype: infer D extends DType }
  ? D
  : T extends Uint8ClampedArray
    ? 'u8'
    : T extends NativeF16
      ? 'f16'
      : PlainDTypeOf<T>;

/** What the `dtype` option may say of a buffer: its own, or a narrow float whose bits it can hold. */
export type DTypesFor<T> =
  | DTypeOf<T>
  | (T extends { readonly dtype: DType }
      ? never
      : T extends Uint16Array
        ? 'f16' | 'bf16'
        : T extends Uint8Array
          ? 'f8e4m3' | 'f8e5m2'
          : never);

/** The buffers that can hold a dtype. */
export type DataOf<D extends DType> =
  | ArrayOf[D]
  | DeviceBuffer<D>
  | (D extends 'f16' ? NativeF16 : D extends 'u8' ? Uint8ClampedArray : never)
  | (D extends 'f16' | 'bf16' ? Bare<Uint16Array> : D extends 'f8e4m3' | 'f8e5m2' ? Bare<Uint8Array> : never);

type Bare<T> = T & { readonly dtype?: undefined };

/** The new plain array that a collective makes for elements that came from `T`. */
export type Fresh<T, D extends DType> = T extends NativeF16
  ? NativeF16
  : T extends Uint8ClampedArray
    ? Uint8ClampedArray
    : ArrayOf[D];

/** `out` where it was given. */
export type Written<Out, Otherwise> = [Out] extends [never] ? Otherwise : Out;
