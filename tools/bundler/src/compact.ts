/** A package ships its code twice, as modules for browsers and joined for Node, so both leave out comments and spaces. */
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from 'esbuild';
import ts from 'typescript';

const OPTIONS = { target: ts.ScriptTarget.ESNext, module: ts.ModuleKind.ESNext, removeComments: true };
/** Users' bundlers would try to follow an import whose specifier is computed. */
const UNFOLLOWED = 'import(/* webpackIgnore: true */ /* @vite-ignore */ ';

const unfollowed = (code: string): string => code.replace(/(?<=[ (])import\((?=\w)/g, UNFOLLOWED);

/** The code stays readable in a stack trace. It must have no template literal with an indented line. */
export function compacted(code: string): string {
  return unfollowed(ts.transpile(code, OPTIONS).replace(/^( {4})+/gm, (spaces) => '\t'.repeat(spaces.length / 4)));
}

/** For a browser, whose tools lay code out again. Every name stays. */
const squeezed = (code: string): string =>
  unfollowed(transformSync(compacted(code), { minifyWhitespace: true, lineLimit: 120, charset: 'utf8' }).code);

/** `joined` names the files for Node. */
export function compact(folder: string, joined: readonly string[]): void {
  for (const name of readdirSync(folder, { recursive: true, encoding: 'utf8' })) {
    if (!name.endsWith('.js')) continue;
    const path = join(folder, name);
    writeFileSync(path, (joined.includes(name) ? compacted : squeezed)(readFileSync(path, 'utf8')));
  }
}
