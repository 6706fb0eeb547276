/** The table that the runtime reads, with each formula as a typed function. */
import type { Slot } from '@tutti/native-runtime';
import { ts, VariableDeclarationKind, type SourceFile } from 'ts-morph';
import { Code } from '../bind/formula.js';
import type { Binding } from '../bind/library.js';
import { TypeText } from './type-text.js';

/** The types of the names that a formula may use. */
type Names = ReadonlyMap<string, string>;

function functionOf({ text }: Code, names: Names): string {
  const scanner = ts.createScanner(ts.ScriptTarget.Latest, true, undefined, text);
  const used = new Set<string>();
  for (let last = scanner.getToken(); scanner.scan() !== ts.SyntaxKind.EndOfFileToken; last = scanner.getToken()) {
    const isMember = last === ts.SyntaxKind.DotToken || last === ts.SyntaxKind.QuestionDotToken;
    if (!isMember && names.has(scanner.getTokenText())) used.add(scanner.getTokenText());
  }
  const typed = [...used].map((name) => `${name}: ${names.get(name)}`);
  return `(${used.size === 0 ? '' : `{ ${[...used].join(', ')} }: { ${typed.join('; ')} }`}) => ${text}`;
}

function print(value: unknown, names: Names): string {
  if (value instanceof Code) return functionOf(value, names);
  if (Array.isArray(value)) return `[${value.map((one) => print(one, names)).join(', ')}]`;
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  const entries = Object.entries(value).filter(([, one]) => one !== undefined);
  return `{ ${entries.map(([key, one]) => `${JSON.stringify(key)}: ${print(one, names)}`).join(', ')} }`;
}

export function emitTable(file: SourceFile, { table }: Binding): void {
  const text = new TypeText(table, 'types.');
  const namesOf = (slots: readonly Slot[]): Names =>
    new Map([
      ['result', 'number | bigint'],
      // A record that is passed by pointer may be left out.
      ...slots.map(({ name, shape }): [string, string] => [
        name,
        text.of(shape, 'in') + (shape.kind === 'pointer' ? ' | undefined' : ''),
      ]),
    ]);
  const section = <T>(entries: Readonly<Record<string, T>>, slotsOf: (entry: T) => readonly Slot[]): string =>
    `{\n${Object.entries(entries)
      .map(([name, entry]) => `${name}: ${print(entry, namesOf(slotsOf(entry)))},\n`)
      .join('')}}`;
  const initializer = `{
    title: ${print(table.title, new Map())},${table.loadsWith ? `loadsWith: ${print(table.loadsWith, new Map())},` : ''}
    status: ${print(table.status, new Map())},
    enums: ${section(table.enums, () => [])},
    handles: ${section(table.handles, () => [])},
    records: ${section(table.records, ({ fields }) => fields)},
    callbacks: ${section(table.callbacks, ({ params }) => params)},
    functions: ${section(table.functions, ({ params }) => params)},
  }`;
  file.addImportDeclaration({ isTypeOnly: true, namedImports: ['Table'], moduleSpecifier: '@tutti/native-runtime' });
  if (initializer.includes(': types.'))
    file.addImportDeclaration({ isTypeOnly: true, namespaceImport: 'types', moduleSpecifier: './types.js' });
  file.addVariableStatement({
    isExported: true,
    declarationKind: VariableDeclarationKind.Const,
    declarations: [{ name: 'table', type: 'Table', initializer }],
  });
}
