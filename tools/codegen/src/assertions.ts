/** Has a second compiler confirm, against the real header, each size, offset and value that the bindings rely on. */
import { spawnSync } from 'node:child_process';
import { sizeOf } from '@tutti/native-runtime';
import { need } from '@tutti/toolchain';
import type { Binding } from './bind/library.js';
import type { Source } from './header/model.js';

export function assertionsOf({ header, table }: Binding): string[] {
  const ofRecords = Object.entries(table.records).flatMap(([name, { size, fields }]) => {
    const { spelling } = header.records.get(name)!;
    return [
      `sizeof(${spelling}) == ${size}`,
      ...fields.flatMap(({ name: field, offset, shape }) => [
        `offsetof(${spelling}, ${field}) == ${offset}`,
        `sizeof(((${spelling} *)0)->${field}) == ${sizeOf(shape, table)}`,
      ]),
    ];
  });
  const ofEnums = Object.entries(header.enumTypes).map(
    ([name, type]) => `sizeof(${header.enums.get(name)!.spelling}) * 8 == ${type.slice(1)}`,
  );
  const ofValues = [...header.values].flatMap(([name, value]) =>
    typeof value === 'bigint' ? [`(${name}) == ${value}${value < 0 ? 'll' : 'ull'}`] : [],
  );
  return [...ofRecords, ...ofEnums, ...ofValues];
}

export function compileAssertions({ header, flags }: Source, assertions: readonly string[]): void {
  const lines = [
    `#include <${header}>`,
    '#include <stddef.h>',
    ...assertions.map((one) => `_Static_assert(${one}, "${one}");`),
  ];
  if (process.env.CC === undefined) need('compiler');
  const compiler = process.env.CC ?? 'cc';
  const { status, stderr, error } = spawnSync(compiler, [...flags, '-w', '-fsyntax-only', '-x', 'c', '-'], {
    input: lines.join('\n'),
    encoding: 'utf8',
  });
  if (status !== 0)
    throw new Error(`${compiler} does not confirm the layouts of ${header}:\n${error?.message ?? stderr}`);
}
