/** Sizes, offsets and values, printed by a program that is compiled against the header. */
import type { NumberType } from '@tutti/native-runtime';
import { execute } from './clang.js';
import type { Declarations, Measurements, Source } from './model.js';

const PRELUDE = [
  '#include <stddef.h>',
  '#include <stdio.h>',
  '#define IS_FLOAT(x) _Generic((x), float: 1, double: 1, default: 0)',
  '#define VALUE(name, x) IS_FLOAT(x) ? printf("float %s %.17g\\n", name, (double)(x)) : (x) < 0 ? \\',
  '  printf("value %s %lld\\n", name, (long long)(x)) : printf("value %s %llu\\n", name, (unsigned long long)(x));',
  'static void dump(const char *name, const void *bytes, size_t size) {',
  '  printf("initial %s ", name);',
  '  for (size_t i = 0; i < size; i++) printf("%02x", ((const unsigned char *)bytes)[i]);',
  '  puts("");',
  '}',
];

function statements({ records, enums, macros, initialisers }: Declarations): string[] {
  const constants = [...[...enums.values()].flatMap(({ members }) => members), ...macros];
  return [
    ...constants.map((name) => `VALUE("${name}", ${name})`),
    ...[...enums].flatMap(([name, { spelling }]) =>
      spelling ? [`printf("enum ${name} %c%zu\\n", (${spelling})-1 < 0 ? 'i' : 'u', 8 * sizeof(${spelling}));`] : [],
    ),
    ...[...records].flatMap(([name, { spelling, fields }]) => [
      `printf("record ${name} %zu %zu\\n", sizeof(${spelling}), _Alignof(${spelling}));`,
      ...fields.map((field) => `printf("field ${name} ${field.name} %zu\\n", offsetof(${spelling}, ${field.name}));`),
    ]),
    // A static object's padding is zero, which keeps the output the same from run to run.
    ...[...initialisers].map(
      ([name, macro]) => `{ static const ${name} value = ${macro}; dump("${name}", &value, sizeof value); }`,
    ),
  ];
}

export function measure(source: Source, declarations: Declarations): Measurements {
  const layouts: Record<string, Measurements['layouts'][string]> = {};
  const enumTypes: Record<string, NumberType> = {};
  const initial: Record<string, string> = {};
  const values = new Map<string, bigint | number>();
  for (const line of execute(source, [...PRELUDE, 'int main(void) {', ...statements(declarations), '}']).split('\n')) {
    const [kind, name, first, second] = line.split(' ');
    if (kind === 'value') values.set(name, BigInt(first));
    else if (kind === 'float') values.set(name, Number(first));
    else if (kind === 'enum') enumTypes[name] = first as NumberType;
    else if (kind === 'record') layouts[name] = { size: Number(first), alignment: Number(second), offsets: {} };
    else if (kind === 'field') layouts[name].offsets[first] = Number(second);
    else if (kind === 'initial') initial[name] = first;
  }
  return { layouts, enumTypes, values, initial };
}
