/** Turns a header into the generated files of its package. */
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { Project, type SourceFile } from 'ts-morph';
import type { Annotations } from './annotations/language.js';
import { bindLibrary, type Binding } from './bind/library.js';
import { emitGlue } from './emit/glue.js';
import { emitTable } from './emit/table.js';
import { emitConstants, emitIndex, emitPackage, emitTypes } from './emit/typescript.js';
import { readDeclarations } from './header/declarations.js';
import { measure } from './header/measurements.js';
import type { Source } from './header/model.js';

/** The text of each file, by its path within a package. */
export type Files = Map<string, string>;

const TOOL = fileURLToPath(new URL('..', import.meta.url));
export const GENERATED_FOLDERS = ['src/generated', 'native/generated'];

function banner(origin: string): string {
  return `// Generated from ${origin} by \`npm run codegen\`. Do not edit.\n`;
}

export function readBinding(source: Source, annotations: Annotations): Binding {
  const declarations = readDeclarations(source, annotations);
  return bindLibrary({ ...declarations, ...measure(source, declarations) }, annotations);
}

export async function libraryFiles(name: string, source: Source, binding: Binding): Promise<Files> {
  const typeName = name[0].toUpperCase() + name.slice(1);
  const project = new Project({ useInMemoryFileSystem: true });
  const style = { ...(await resolveConfig(join(TOOL, 'package.json'))), parser: 'typescript' };
  const emitters: Record<string, (file: SourceFile, binding: Binding, typeName: string) => void> = {
    constants: emitConstants,
    types: emitTypes,
    table: emitTable,
    index: emitIndex,
  };
  const glue = `native/generated/${name}.cpp`;
  const files: Files = new Map([[glue, banner(source.header) + emitGlue(binding)]]);
  for (const [part, emit] of Object.entries(emitters)) {
    const path = `src/generated/${name}/${part}.ts`;
    const file = project.createSourceFile(path);
    emit(file, binding, typeName);
    files.set(path, await format(banner(source.header) + file.getFullText(), style));
  }
  return files;
}

/** Returns the files that a package has once, however many libraries it binds. */
export function packageFiles(packageName: string): Files {
  return new Map([['src/generated/package.ts', banner("the package's name") + emitPackage(packageName)]]);
}
