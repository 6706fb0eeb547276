/** Lists and maps of tensors, as the functions of this package take them. */
import { tensor, Tensor, Variable } from '@tensorflow/tfjs-core';
import { TuttiError, type CallOptions, type Collectives } from '@tutti/core';

export function invalid(message: string, cause?: unknown): TuttiError {
  return new TuttiError('ERR_INVALID_ARGUMENT', message, { cause });
}

/** A value as an error quotes it. */
export const show = (value: unknown): string => (typeof value === 'string' ? `'${value}'` : String(value));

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

/** A tensor with its name, as in the lists that an optimizer takes and returns. */
export interface Named<T> {
  /** The name of the tensor's variable. */
  readonly name: string;
  /** The tensor. */
  readonly tensor: T;
}

function isNamed(value: unknown): value is Named<unknown> {
  return isPlainObject(value) && typeof value.name === 'string' && 'tensor' in value;
}

export interface Entry<T = unknown> {
  readonly key: string;
  /** Only for a `{ name, tensor }` of a list. Ranks do not compare it. */
  readonly name?: string;
  /** How an error names the entry, such as `gradients[2]`. */
  readonly path: string;
  readonly value: T;
}

/** A list in its order, and a map in the order of its names, which does not depend on how a rank built it. */
export function entriesOf(where: string, name: string, collection: unknown): Entry[] {
  if (Array.isArray(collection))
    return Array.from(collection, (value: unknown, i) =>
      isNamed(value)
        ? { key: String(i), name: value.name, path: `${name}[${i}].tensor`, value: value.tensor }
        : { key: String(i), path: `${name}[${i}]`, value },
    );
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

/** The options that every collective of this package takes. They mean what they do on a communicator's calls. */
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

/** Adds to a call's label what else the ranks must have in common. */
export function labelled(where: string, options: SharedOptions, facts: string): SharedOptions {
  const { label } = options;
  if (label !== undefined && typeof label !== 'string')
    throw invalid(`${where}: \`label\` must be a string, but is ${show(label)}.`);
  return { ...options, label: `${label === undefined ? '' : `${label}: `}${where} of ${facts}` };
}

export function checkRoot(where: string, { size }: Collectives, root: number): void {
  if (!Number.isInteger(root) || root < 0 || root >= size)
    throw invalid(`${where}: \`root\` must be an integer from 0 to ${size - 1}, but is ${String(root)}.`);
}

export const ARRAYS = { float32: Float32Array, int32: Int32Array, bool: Uint8Array };
export type Values = Float32Array | Int32Array | Uint8Array;

export const arrayFor = ({ dtype }: Tensor): (typeof ARRAYS)[keyof typeof ARRAYS] =>
  ARRAYS[dtype as keyof typeof ARRAYS];

/** The variable may keep `values`. */
export function assign(variable: Variable, values: Values): void {
  const made = tensor(values, variable.shape, variable.dtype);
  variable.assign(made);
  made.dispose();
}

/** A `tf.Variable`, or a layer's weight, whose `read` returns one. */
export type Weight = Variable | { read(): unknown };

/** Variables in a list, which ranks match by position, or in a map, which they match by name. */
export type Variables = readonly (Weight | Named<Tensor>)[] | Readonly<Record<string, Weight>>;

function unwrap(where: string, { path, value }: Entry): unknown {
  const weight = value as { read?: () => unknown } | null | undefined;
  try {
    return typeof weight?.read === 'function' ? weight.read() : value;
  } catch (cause) {
    throw invalid(`${where}: \`${path}\` is disposed, or cannot be read.`, cause);
  }
}

export function checkVariable(where: string, entry: Entry): Entry<Variable> {
  const variable = checkTensor(where, { ...entry, value: unwrap(where, entry) }, Object.keys(ARRAYS));
  if (variable instanceof Variable) return { ...entry, value: variable as Variable };
  const advice = entry.name === 'iter' ? 'broadcastState copies an optimizer' : 'Pass variables, such as model.weights';
  throw invalid(`${where}: \`${entry.path}\` is a tensor, which cannot change. ${advice}.`);
}

/**
 * A tensor's values in the array class of its dtype. After a widening cast, the cpu backend still keeps them in the
 * class that they had before.
 */
export function inOwnClass({ dtype }: Tensor, values: Values): Values {
  const Class = dtype === 'float32' ? Float32Array : dtype === 'int32' ? Int32Array : Uint8Array;
  return values instanceof Class ? values : new Class(values);
}
