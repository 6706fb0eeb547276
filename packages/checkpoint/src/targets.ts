/** The `into` of a load: the program's own arrays and grids, under the keys of the fields that they are to hold. */
import type { DType, TypedArray } from '@tutti/core';
import { classOf, invalid, localPartOf, show, typeOfArray, type LocalPart } from '@tutti/core/checkpointing';
import { isTypedArray, Marked } from './fields.js';

export interface Target {
  readonly path: readonly unknown[];
  readonly name: string;
  /** What the loaded state will have for the field. */
  readonly value: object;
  readonly dtype: DType;
  readonly array: TypedArray;
  readonly isSharded: boolean;
  /** Present for a grid or a distributed array. */
  readonly part: LocalPart | undefined;
}

export function targetsOf(where: string, into: unknown): Target[] {
  const above = new Set<object>();
  const visit = (value: unknown, path: readonly unknown[], isSharded: boolean): Target[] => {
    const name = path.map(String).join('.');
    const label = name === '' ? 'into' : `into.${name}`;
    if (value === undefined) return [];
    if (value instanceof Marked) return visit(value.value, path, value.kind === 'sharded');
    if (isTypedArray(value)) {
      const dtype = typeOfArray(where, label, value, undefined).name;
      return [{ path, name, value, dtype, array: value, isSharded, part: undefined }];
    }
    if (typeof value === 'object' && value !== null && !ArrayBuffer.isView(value) && !above.has(value)) {
      const part = localPartOf(where, value);
      if (part !== undefined) return [{ path, name, value, dtype: part.dtype, array: part.array, isSharded, part }];
      if (Array.isArray(value) || value instanceof Map || classOf(value) === 'ordinary') {
        const entries: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
        above.add(value);
        const found = entries.flatMap(([key, member]) => visit(member, [...path, key], false));
        above.delete(value);
        return found;
      }
    }
    throw invalid(
      `${where}: \`${label}\` must be a typed array, a grid or a distributed array to load into, but is ${show(value)}. Options are the fourth argument.`,
    );
  };
  return visit(into, [], false);
}
