/** A package ships its code twice, as modules for browsers and joined for Node, so both leave out comments and spaces. */
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';

const OPTIONS = { target: ts.ScriptTarget.ESNext, module: ts.ModuleKind.ESNext, removeComments: true };
/** Comments that users' bundlers read. */
const PRAGMA = '@vite-ignore';

/** The code stays readable in a stack trace. It must have no template literal with an indented line. */
export function compact(folder: string): void {
  for (const name of readdirSync(folder, { recursive: true, encoding: 'utf8' })) {
    if (!name.endsWith('.js')) continue;
    const code = readFileSync(join(folder, name), 'utf8');
    if (code.includes(PRAGMA)) continue;
    const tabbed = ts.transpile(code, OPTIONS).replace(/^( {4})+/gm, (spaces) => '\t'.repeat(spaces.length / 4));
    writeFileSync(join(folder, name), tabbed);
  }
}
