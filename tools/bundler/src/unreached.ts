/**
 * Keeps out of a package's tarball what no user's import reaches: the modules that only Node runs, of which it loads the
 * joined copy, and the types of private modules. They stay in the checkout, for the tests and the other packages' builds.
 */
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import ts from 'typescript';

export type Exports = string | { readonly [condition: string]: Exports };

export const filesIn = (exports: Exports): string[] =>
  typeof exports === 'string' ? [exports] : Object.values(exports).flatMap(filesIn);

const WORKER_URL = /(?<=new Worker\(\s*new URL\(\s*")[^"]+/g;

function reachedFrom(path: string): string[] {
  const code = readFileSync(path, 'utf8');
  const imported = ts.preProcessFile(code).importedFiles.map(({ fileName }) => fileName);
  return [...imported, ...(code.match(WORKER_URL) ?? [])]
    .filter((specifier) => specifier.startsWith('.'))
    .map((specifier) => join(dirname(path), path.endsWith('.d.ts') ? specifier.replace(/js$/, 'd.ts') : specifier));
}

export function leaveOutUnreached(folder: string, entries: readonly string[]): void {
  const reached = new Set(entries.map(normalize));
  for (const path of reached) for (const other of reachedFrom(path)) reached.add(other);
  const lines = readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((name) => /\.(js|ts)$/.test(name) && !reached.has(join(folder, name)))
    .map((name) => `/${name.replaceAll('\\', '/')}\n`);
  writeFileSync(join(folder, '.npmignore'), lines.join(''));
}
