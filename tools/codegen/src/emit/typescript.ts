/** A library's constants, types and entry point. */
import type { RecordLayout } from '@tutti/native-runtime';
import { StructureKind, VariableDeclarationKind, type SourceFile } from 'ts-morph';
import type { Binding } from '../bind/library.js';
import { TypeText, type Direction } from './type-text.js';

function literal(value: bigint | number): string {
  return typeof value === 'number' || Number.isSafeInteger(Number(value)) ? String(value) : `${value}n`;
}

export function emitConstants(file: SourceFile, { header, annotations }: Binding): void {
  const own = [...header.values].filter(([name]) => annotations.constants.test(name));
  file.addVariableStatements(
    own.map(([name, value]) => ({
      isExported: true,
      declarationKind: VariableDeclarationKind.Const,
      declarations: [{ name, initializer: literal(value) }],
    })),
  );
}

function addRecord(
  file: SourceFile,
  text: TypeText,
  name: string,
  { fields, mask, union }: RecordLayout,
  direction: Direction,
): void {
  const shown = fields.filter(({ role }) => role === undefined || (direction === 'out' && role === 'length'));
  const properties = shown.map((field) => ({
    name: field.name,
    type: text.of(field.shape, direction),
    isReadonly: true,
    hasQuestionToken: direction === 'in' || union || (mask !== undefined && field.name !== mask.name),
  }));
  if (direction === 'out') name += '_result';
  if (properties.length === 0) file.addTypeAlias({ name, isExported: true, type: 'Record<string, never>' });
  else file.addInterface({ name, isExported: true, properties });
}

export function emitTypes(file: SourceFile, { table }: Binding, typeName: string): void {
  const text = new TypeText(table);
  const alias = (name: string, type: string): { name: string; type: string; isExported: true } => ({
    name,
    type,
    isExported: true,
  });
  file.addImportDeclaration({ isTypeOnly: true, namedImports: ['Handle'], moduleSpecifier: '@tutti/native-runtime' });
  file.addTypeAliases([
    ...Object.keys(table.handles).map((name) => alias(name, `Handle<'${name}'>`)),
    ...Object.entries(table.enums).map(([name, members]) =>
      alias(
        name,
        Object.keys(members)
          .map(Number)
          .sort((a, b) => a - b)
          .join(' | '),
      ),
    ),
    ...Object.entries(table.callbacks).map(([name, { params }]) => {
      const list = params.map(({ name: param, shape }) => {
        const mayBeGone = shape.kind === 'pointer' || (shape.kind === 'handle' && !shape.fresh && !shape.optional);
        return `${param}: ${text.of(shape, 'out')}${mayBeGone ? ' | null' : ''}`;
      });
      return alias(name, `(${list.join(', ')}) => void`);
    }),
  ]);
  const methods = Object.entries(table.functions).map(([name, signature]) => ({
    kind: StructureKind.PropertySignature as const,
    name,
    isReadonly: true,
    docs: signature.symbol === name ? [] : [`Calls \`${signature.symbol}\`.`],
    type: `(${text
      .inputs(signature)
      .map((one) => `${one.name}${one.hasQuestionToken ? '?' : ''}: ${one.type}`)
      .join(', ')}) => ${text.returns(signature)}`,
  }));
  for (const [name, layout] of Object.entries(table.records)) addRecord(file, text, name, layout, 'in');
  // The set grows as the records within these are met.
  for (const name of text.returned) addRecord(file, text, name, table.records[name], 'out');
  file.addInterface({ name: `${typeName}Functions`, isExported: true, properties: methods });
}

/** Returns the text of the module through which all the libraries of a package reach its addon. */
export function emitPackage(packageName: string): string {
  return `import type { Addon } from '@tutti/native-runtime';
import { NativePackage } from '@tutti/native-runtime/loader';

export const nativePackage = new NativePackage<Addon>('${packageName}', import.meta.url);
`;
}

export function emitIndex(file: SourceFile, { table }: Binding, typeName: string): void {
  const adoptable = Object.keys(table.handles).filter((name) => table.handles[name].adoptable);
  const functions = `${typeName}Functions`;
  file.addImportDeclarations([
    {
      namedImports: ['openLibrary', { name: 'LibraryBase', isTypeOnly: true }],
      moduleSpecifier: '@tutti/native-runtime',
    },
    { namedImports: ['nativePackage'], moduleSpecifier: '../package.js' },
    { namedImports: ['table'], moduleSpecifier: './table.js' },
    { isTypeOnly: true, namedImports: [functions], moduleSpecifier: './types.js' },
  ]);
  file.addExportDeclarations([
    { moduleSpecifier: './constants.js' },
    { moduleSpecifier: './types.js', isTypeOnly: true },
  ]);
  file.addTypeAlias({
    name: typeName,
    isExported: true,
    type: `${functions} & LibraryBase<keyof ${functions}, ${adoptable.map((name) => `'${name}'`).join(' | ') || 'never'}>`,
  });
  file.addFunction({
    name: `load${typeName}`,
    isExported: true,
    docs: [`Opens ${table.title} at a path, or by a name that the system's loader finds. Throws \`ERR_NO_BACKEND\`.`],
    parameters: [{ name: 'path', type: 'string' }],
    returnType: typeName,
    statements: `return openLibrary(nativePackage, table, path) as ${typeName};`,
  });
}
