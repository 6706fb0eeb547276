import { bytesOf, classFor } from '../arrays.js';
import { bytesAt } from '../bytes.js';
import { DTYPES, isInteger, rangeOf, type ElementType, type NarrowDType, type TypedArray } from '../dtypes.js';
import { encode } from '../narrow-floats.js';
import type { Elements } from '../region.js';
import { invalid } from '../../errors.js';
import { Custom } from './custom-op.js';
import type { Reduction } from './reduction.js';

function builtInIdentity(op: Reduction, type: ElementType): number | bigint {
  const [least, most] = isInteger(type) ? rangeOf(type) : [-Infinity, Infinity];
  return op.kind === 'prod' ? 1 : op.kind === 'and' ? -1 : op.kind === 'min' ? most : op.kind === 'max' ? least : 0;
}

/** The identities of the built-in ops, cached by op and dtype. */
const builtIn: (Uint8Array | undefined)[] = [];

/** The bytes of one record that leaves any other unchanged under `op`. */
export function identityOf(where: string, op: Reduction, type: ElementType, like: Elements): Uint8Array {
  if (!(op instanceof Custom)) {
    const index = op.id * DTYPES.length + type.id;
    builtIn[index] ??= recordOf(where, [builtInIdentity(op, type)], type, undefined);
    return builtIn[index];
  }
  if (op.identity === undefined) throw invalid(`${where}: \`op\` needs an \`identity\`, which is what rank 0 gets.`);
  return recordOf(where, op.identity, type, like);
}

function recordOf(
  where: string,
  values: readonly (number | bigint)[],
  type: ElementType,
  like: Elements | undefined,
): Uint8Array {
  if (type.kind === 'narrow') return bytesOf(encode(type.name as NarrowDType, values.map(Number)));
  if (isInteger(type) && !values.every((value) => typeof value === 'bigint' || Number.isInteger(value))) {
    throw invalid(`${where}: the \`identity\` of \`op\` must be whole numbers, as the data is ${type.name}.`);
  }
  const record = new (classFor(type, like))(values.length);
  for (const [i, value] of values.entries())
    record[i] = isInteger(type) && type.bytes === 8 ? BigInt(value) : Number(value);
  return bytesOf(record);
}

/** Repeats `record` over all of `array`, doubling the filled part each time. */
export function fillWith(array: TypedArray, record: Uint8Array): void {
  if (array.length > 0) bytesAt(array, 0, record.length).set(record);
  for (let filled = record.length / array.BYTES_PER_ELEMENT; filled < array.length; filled *= 2)
    array.copyWithin(filled, 0, filled);
}
