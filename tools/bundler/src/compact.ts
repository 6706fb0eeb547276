/** A package ships its code twice, as modules for browsers and joined for Node, so both leave out comments and spaces. */
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';

const OPTIONS = { target: ts.ScriptTarget.ESNext, module: ts.ModuleKind.ESNext, removeComments: true };
/** Users' bundlers would try to follow an import whose specifier is computed. */
const UNFOLLOWED = 'import(/* webpackIgnore: true */ /* @vite-ignore */ ';

/** The code stays readable in a stack trace. It must have no template literal with an indented line. */
export function compacted(code: string): string {
  return ts
    .transpile(code, OPTIONS)
    .replace(/^( {4})+/gm, (spaces) => '\t'.repeat(spaces.length / 4))
    .replace(/(?<=[ (])import\((?=\w)/g, UNFOLLOWED);
}

export function compact(folder: string): void {
  for (const name of readdirSync(folder, { recursive: true, encoding: 'utf8' }))
    if (name.endsWith('.js')) writeFileSync(join(folder, name), compacted(readFileSync(join(folder, name), 'utf8')));
}
