/** Checks the arguments of `shuffle`. */
import { arrayOf } from '../../api/arguments.js';
import { checkRoom } from '../../api/room.js';
import { checkInteger, checkOptions, type Given } from '../../checks.js';
import { overlap, typeOfArray } from '../../data/arrays.js';
import { TYPES, type TypedArray } from '../../data/dtypes.js';
import { isDeviceBuffer } from '../../device/regions.js';
import { invalid } from '../../errors.js';
import { show } from '../../wording.js';
import { NumberColumn, type Column } from './column.js';
import type { Destinations } from './sorter.js';
import { StringColumn } from './strings.js';

export const NAME = 'shuffle';
const WIDE_FIELDS = new Set(['data', 'width']);
/** A row travels whole, so it must fit in a batch's scratch. */
const MOST_ROW_BYTES = 2 ** 26;

const isWide = (value: unknown): value is Given => typeof value === 'object' && value !== null && 'width' in value;

function wideColumn(name: string, given: Given, dtype: unknown): Column {
  checkOptions(`${NAME}: \`${name}\``, given, WIDE_FIELDS);
  const array = arrayOf(NAME, `${name}.data`, given.data);
  const type = typeOfArray(NAME, `${name}.data`, array, dtype);
  const width = checkInteger(NAME, `${name}.width`, given.width, 1, MOST_ROW_BYTES / type.bytes);
  if (array.length % width !== 0)
    throw invalid(
      `${NAME}: \`${name}.data\` has ${array.length} elements, which is no whole number of rows of ${width}.`,
    );
  return new NumberColumn(name, array, type, width);
}

export function columnsOf(given: unknown, dtype: unknown): Column[] {
  const isObject = typeof given === 'object' && given !== null && !(Symbol.iterator in given);
  const entries = isObject ? Object.entries(given) : [];
  if (entries.length === 0)
    throw invalid(
      `${NAME}: \`columns\` must be an object with a column in each field, such as { key, amount }, but is ` +
        `${isObject ? 'empty' : show(given)}.`,
    );
  return entries.map(([name, values]: [string, unknown]) => {
    if (Array.isArray(values)) return new StringColumn(name, values);
    if (isWide(values)) return wideColumn(name, values, dtype);
    if (!ArrayBuffer.isView(values) && !isDeviceBuffer(values))
      throw invalid(
        `${NAME}: \`${name}\` must be a typed array or an Array of strings, or { data, width }, but is ${show(values)}.`,
      );
    const array = arrayOf(NAME, name, values);
    return new NumberColumn(name, array, typeOfArray(NAME, name, array, dtype));
  });
}

export function destinationsOf(given: unknown): Destinations {
  if (Array.isArray(given)) return given as unknown[];
  const type = ArrayBuffer.isView(given) ? typeOfArray(NAME, 'destinations', given, undefined) : undefined;
  if (type !== undefined && type.kind !== 'narrow' && type !== TYPES.i64 && type !== TYPES.u64)
    return given as Destinations;
  throw invalid(`${NAME}: \`destinations\` must be an array of numbers, such as an Int32Array, but is ${show(given)}.`);
}

/** Gives each column its part of `out`, and returns those arrays. Rows are written while others are read, so none may overlap. */
export function assignRoom(
  columns: readonly Column[],
  { out, dtype }: Given,
  reads: readonly TypedArray[],
): TypedArray[] {
  const given = checkOptions(`${NAME}: \`out\``, out, new Set(columns.map(({ name }) => name)));
  const rooms: TypedArray[] = [];
  for (const column of columns) {
    const value = Object.hasOwn(given, column.name) ? given[column.name] : undefined;
    if (value === undefined || !(column instanceof NumberColumn)) continue;
    const name = `out.${column.name}`;
    const room = checkRoom(NAME, name, isWide(value) ? value.data : value, column.type, dtype);
    if ([...reads, ...rooms].some((other) => overlap(room, other)))
      throw invalid(
        `${NAME}: \`${name}\` must not share memory with a column, with \`destinations\` or with another array of \`out\`.`,
      );
    column.room = room;
    rooms.push(room);
  }
  return rooms;
}
