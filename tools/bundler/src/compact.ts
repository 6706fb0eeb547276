/** A package ships its code twice, as modules for browsers and joined for Node, so both leave out comments and spaces. */
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from 'esbuild';
import ts from 'typescript';

const OPTIONS = { target: ts.ScriptTarget.ESNext, module: ts.ModuleKind.ESNext, removeComments: true };
/** Users' bundlers would try to follow an import whose specifier is computed. */
const UNFOLLOWED = 'import(/* webpackIgnore: true */ /* @vite-ignore */ ';

const unfollowed = (code: string): string => code.replace(/(?<![\w$.`'"])import\((?=\w)/g, UNFOLLOWED);

/** Two tokens that would read as something else with no space between them. */
const WOULD_JOIN = /^[\w$\\\u0080-\uffff]{2}$|^(\+\+|--|\/[\w/*]|\d\.|<!|->)$/;

/** Leaves out the spaces between tokens, and keeps the line breaks. */
function withoutSpaces(code: string): string {
  const file = ts.createSourceFile('code.js', code, ts.ScriptTarget.ESNext);
  const pieces: string[] = [];
  const visit = (node: ts.Node): void => {
    if (!ts.isToken(node)) return node.getChildren(file).forEach(visit);
    const [gap, text] = [code.slice(node.pos, node.getStart(file)), node.getText(file)];
    if (gap.includes('\n')) pieces.push('\n');
    else if (gap !== '' && WOULD_JOIN.test(`${pieces.at(-1)?.at(-1)}${text[0]}`)) pieces.push(' ');
    pieces.push(text);
  };
  visit(file);
  return pieces.join('');
}

/** Names and lines stay, so that the code can still be read in a stack trace. */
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
  return unfollowed(withoutSpaces(outputText));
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
