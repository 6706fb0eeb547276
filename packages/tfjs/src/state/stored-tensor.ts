/** A tensor as plain data. */
import { tensor, type Tensor } from '@tensorflow/tfjs-core';
import { arrayFor, ARRAYS, isPlainObject, type Values } from '../tensors.js';

export interface StoredTensor {
  readonly dtype: keyof typeof ARRAYS;
  readonly shape: readonly number[];
  readonly values: Values;
}

// Both ways copy, because the cpu backend gives and keeps the very array that holds a tensor.
export function store(from: Tensor): StoredTensor {
  const values = new (arrayFor(from))(from.dataSync());
  return { dtype: from.dtype as StoredTensor['dtype'], shape: [...from.shape], values };
}

export const valuesOf = ({ dtype, values }: StoredTensor): Values => new ARRAYS[dtype](values);

export const load = (stored: StoredTensor): Tensor => tensor(valuesOf(stored), [...stored.shape], stored.dtype);

export function isStoredTensor(value: unknown): value is StoredTensor {
  if (!isPlainObject(value) || !Object.hasOwn(ARRAYS, value.dtype as string)) return false;
  const { dtype, shape, values } = value as unknown as StoredTensor;
  return (
    ArrayBuffer.isView(values) &&
    values[Symbol.toStringTag] === ARRAYS[dtype].name &&
    Array.isArray(shape) &&
    shape.every((extent: number) => Number.isInteger(extent) && extent >= 0) &&
    shape.reduce((size: number, extent: number) => size * extent, 1) === values.length
  );
}

export const typeOf = ({ dtype, shape }: Tensor | StoredTensor): string => `${dtype}[${shape.join(', ')}]`;
