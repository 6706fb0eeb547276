/** Lists and maps of tensors, as the functions of this package take them. */
import { Tensor } from '@tensorflow/tfjs-core';
import { TuttiError, type CallOptions, type Collectives } from '@tutti/core';

export function invalid(message: string, cause?: unknown): TuttiError {
  return new TuttiError('ERR_INVALID_ARGUMENT', message, { cause });
}

export function isLive(value: unknown): value is Tensor {
  return value instanceof Tensor && !value.isDisposed;
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  return (
    typeof value === 'object' &&
    value !== null &&
    [Object.prototype, null].includes(Object.getPrototypeOf(value) as object)
  );
}

export interface Entry<T = unknown> {
  readonly key: string;
  /** How an error names the entry, such as `gradients[2]`. */
  readonly path: string;
  readonly value: T;
}

/** A list in its order, and a map in the order of its names, which does not depend on how a rank built it. */
export function entriesOf(where: string, name: string, collection: unknown): Entry[] {
  if (Array.isArray(collection))
    return Array.from(collection, (value: unknown, i) => ({ key: String(i), path: `${name}[${i}]`, value }));
  if (!isPlainObject(collection)) throw invalid(`${where}: \`${name}\` must be an Array, or a plain object by name.`);
  return Object.keys(collection)
    .sort()
    .map((key) => ({ key, path: `${name}['${key}']`, value: collection[key] }));
}

export function checkTensor(where: string, { path, value }: Entry, dtypes: readonly string[]): Tensor {
  if (!isLive(value))
    throw invalid(`${where}: \`${path}\` ${value instanceof Tensor ? 'is disposed' : 'must be a tensor'}.`);
  if (dtypes.includes(value.dtype)) return value;
  throw invalid(`${where}: \`${path}\` must have the dtype ${dtypes.join(' or ')}, but has ${value.dtype}.`);
}

/** The names, dtypes and shapes of the tensors, as the signature that ranks compare. */
export function describe(entries: readonly Entry<Tensor | undefined>[]): string {
  return entries
    .map(({ key, value }) => `${key}: ${value ? `${value.dtype}[${value.shape.join(', ')}]` : 'none'}`)
    .join(', ');
}

export type SharedOptions = Pick<CallOptions, 'label' | 'signal' | 'timeoutMs'>;

/** Returns the options that go to `compose`, which checks them. */
export function checkCall(where: string, comm: Collectives, options: unknown, own: readonly string[]): SharedOptions {
  if (typeof comm?.compose !== 'function') throw invalid(`${where}: \`comm\` must be a Communicator.`);
  const known = [...own, 'label', 'signal', 'timeoutMs'];
  if (!isPlainObject(options)) throw invalid(`${where}: the options must be an object. It takes ${known.join(', ')}.`);
  const odd = Object.keys(options).find((name) => options[name] !== undefined && !known.includes(name));
  if (odd !== undefined) throw invalid(`${where}: there is no option \`${odd}\`. It takes ${known.join(', ')}.`);
  const { label, signal, timeoutMs } = options as SharedOptions;
  return { label, signal, timeoutMs };
}

/**
 * A tensor's values in the array class of its dtype. After a widening cast, the cpu backend still keeps them in the
 * class that they had before.
 */
export function inOwnClass({ dtype }: Tensor, values: Float32Array | Int32Array | Uint8Array): typeof values {
  const Class = dtype === 'float32' ? Float32Array : dtype === 'int32' ? Int32Array : Uint8Array;
  return values instanceof Class ? values : new Class(values);
}
