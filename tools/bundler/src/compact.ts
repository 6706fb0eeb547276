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
  const { outputText, diagnostics = [] } = ts.transpileModule(code, {
    compilerOptions: OPTIONS,
    reportDiagnostics: true,
  });
  // TypeScript prints something even for code that it could not parse.
  for (const { messageText, start = 0 } of diagnostics)
    throw new Error(
      `${ts.flattenDiagnosticMessageText(messageText, ' ')} Near:\n${code.slice(Math.max(0, start - 100), start + 100)}`,
    );
  return unfollowed(outputText.replace(/^( {4})+/gm, (spaces) => '\t'.repeat(spaces.length / 4)));
}

/**
 * For a browser, whose tools lay code out again. Every name stays. Lines are not broken, as Vite finds a worker's file only
 * where `import.meta.url` is in one piece.
 */
const squeezed = (code: string): string =>
  unfollowed(transformSync(code, { minifyWhitespace: true, charset: 'utf8' }).code);

/** Lays out again code that came from squeezed modules. */
export const unsqueezed = (code: string): string => transformSync(code, { charset: 'utf8' }).code;

/** `joined` names the files for Node. */
export function compact(folder: string, joined: readonly string[]): void {
  for (const name of readdirSync(folder, { recursive: true, encoding: 'utf8' })) {
    if (!name.endsWith('.js')) continue;
    const path = join(folder, name);
    writeFileSync(path, (joined.includes(name) ? compacted : squeezed)(readFileSync(path, 'utf8')));
  }
}
