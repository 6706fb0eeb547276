/** The command behind `npm run codegen`. */
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { assertionsOf, compileAssertions } from './assertions.js';
import { GENERATED_FOLDERS, libraryFiles, packageFiles, readBinding } from './generate.js';
import { LIBRARIES, type LibraryName } from './libraries.js';

const NAMES = Object.keys(LIBRARIES) as LibraryName[];
const USAGE = `Usage: npm run codegen -- [${NAMES.join('|')}]... [--headers FOLDER] [--out FOLDER] [--check]
  --headers FOLDER  an include folder to use instead of the pinned one, for the libraries named
  --out FOLDER      where packages/ is; the repository by default
  --check           write nothing, and fail if the files there differ`;

async function generate(name: LibraryName, headers: string | undefined, files: Map<string, string>): Promise<void> {
  const { annotations, packageFolder, source: sourceOf } = LIBRARIES[name];
  const source = sourceOf(headers);
  if (headers !== undefined && !existsSync(join(headers, source.header)))
    throw new Error(`${headers} has no ${source.header}.`);
  const binding = readBinding(source, annotations);
  const { coverage, stale } = binding;
  if (headers === undefined && stale.length > 0)
    throw new Error(`The annotations of ${name} name what its header lacks: ${stale.join(', ')}`);
  const assertions = assertionsOf(binding);
  compileAssertions(source, assertions);
  for (const [path, text] of [
    ...packageFiles(`@tutti/${basename(packageFolder)}`),
    ...(await libraryFiles(name, source, binding)),
  ])
    files.set(join(packageFolder, path), text);
  console.log(
    `${source.header}: ${coverage.bound} of ${coverage.current} current functions bound, ${coverage.deprecated} deprecated; ${assertions.length} assertions hold.`,
  );
}

function listGeneratedFiles(root: string): string[] {
  const folders = NAMES.flatMap((name) =>
    GENERATED_FOLDERS.map((folder) => join(LIBRARIES[name].packageFolder, folder)),
  );
  return [...new Set(folders)]
    .filter((folder) => existsSync(join(root, folder)))
    .flatMap((folder) =>
      readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' }).map((path) => join(folder, path)),
    )
    .filter((path) => statSync(join(root, path)).isFile());
}

async function main(): Promise<void> {
  const text = { type: 'string' } as const;
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { headers: text, out: text, check: { type: 'boolean' } },
  });
  const named = positionals as LibraryName[];
  if (named.some((name) => !NAMES.includes(name)) || (values.headers !== undefined && named.length === 0))
    throw new Error(USAGE);
  const root = values.out ?? fileURLToPath(new URL('../../..', import.meta.url));
  const files = new Map<string, string>();
  for (const name of named.length > 0 ? named : NAMES) await generate(name, values.headers, files);

  const changed = [...files].filter(
    ([path, fresh]) => !existsSync(join(root, path)) || readFileSync(join(root, path), 'utf8') !== fresh,
  );
  const obsolete = named.length > 0 ? [] : listGeneratedFiles(root).filter((path) => !files.has(path));
  const drifted = [...changed.map(([path]) => path), ...obsolete];
  if (values.check && drifted.length > 0) {
    throw new Error(
      `These differ from what the headers give. Run \`npm run codegen\` and commit the result.\n  ${drifted.join('\n  ')}`,
    );
  }
  for (const path of obsolete) rmSync(join(root, path));
  for (const [path, fresh] of changed) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), fresh);
  }
}

try {
  await main();
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
