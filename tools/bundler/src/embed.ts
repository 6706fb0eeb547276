/**
 * Writes the modules that the manifest's `embed` lists. They hold as text what the code would otherwise read from files of its
 * own, which a user's bundle leaves behind.
 */
import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join, resolve } from 'node:path';
import { brotliCompressSync, deflateSync } from 'node:zlib';
import { rollup, type Plugin } from 'rollup';
import { compacted, unsqueezed } from './compact.js';

export type Embedded =
  | { module: string }
  | { script: string }
  // As `script`, but without the modules that are imported on first use, which that thread never does.
  | { threadScript: string }
  | { packedScript: string }
  | { files: string[] }
  // For browsers, whose `DecompressionStream` does not always know Brotli.
  | { deflatedFiles: string[] };

interface Manifest {
  readonly exports: Record<string, { node: string | { default: string } }>;
  readonly nodeBundle: Record<string, string>;
}

const pack = (bytes: Uint8Array | string): string => brotliCompressSync(bytes).toString('base64');

/** Leads from a package's entry for Node to the module that it is made from, of which a script takes only what it needs. */
const fromModules: Plugin = {
  name: 'from-modules',
  resolveId(specifier, importer) {
    if (specifier.startsWith('node:') || specifier.endsWith('/standalone')) return false;
    if (importer === undefined || specifier.startsWith('.')) return null;
    const require = createRequire(importer);
    if (specifier.startsWith('#')) return require.resolve(specifier);
    const [, name, subpath] = /^(@tutti\/[^/]+)(.*)$/.exec(specifier)!;
    const path = require.resolve(`${name}/package.json`);
    const { exports, nodeBundle } = JSON.parse(readFileSync(path, 'utf8')) as Manifest;
    const { node } = exports[`.${subpath}`];
    const entry = basename(typeof node === 'string' ? node : node.default, '.js');
    return join(dirname(path), 'dist', `${nodeBundle[entry]}.js`);
  },
  resolveImportMeta: () => 'undefined',
};

const withoutLazyModules: Plugin = { name: 'without-lazy-modules', resolveDynamicImport: () => false };

/** One CommonJS script that needs only Node. */
async function scriptOf(input: string, treeshake: { moduleSideEffects: boolean }, ...more: Plugin[]): Promise<string> {
  const bundle = await rollup({
    input: resolve(input),
    plugins: [...more, fromModules],
    treeshake,
    logLevel: 'silent',
  });
  const { output } = await bundle.generate({ format: 'cjs', inlineDynamicImports: true, generatedCode: 'es2015' });
  return compacted(unsqueezed(output[0].code));
}

/** Deflate looks only 32 KiB back. Files that are much alike therefore take turns, a piece at a time. */
function deflateInTurns(files: Buffer[]): object {
  const [lengths, pieceBytes] = [files.map(({ length }) => length), 4096];
  const pieces: Buffer[] = [];
  for (let at = 0; at < Math.max(...lengths); at += pieceBytes)
    pieces.push(...files.map((file) => file.subarray(at, at + pieceBytes)));
  return { deflated: deflateSync(Buffer.concat(pieces), { level: 9 }).toString('base64'), lengths, pieceBytes };
}

async function valueOf(what: Embedded): Promise<unknown> {
  if ('module' in what) return compacted(readFileSync(what.module, 'utf8'));
  if ('script' in what) return scriptOf(what.script, { moduleSideEffects: false });
  if ('threadScript' in what) return scriptOf(what.threadScript, { moduleSideEffects: false }, withoutLazyModules);
  if ('packedScript' in what) return pack(await scriptOf(what.packedScript, { moduleSideEffects: true }));
  if ('deflatedFiles' in what) return deflateInTurns(what.deflatedFiles.map((path) => readFileSync(path)));
  const files = what.files.map((path) => readFileSync(path));
  return { packed: pack(Buffer.concat(files)), lengths: files.map(({ length }) => length) };
}

/** In order, since a script may import an earlier module. */
export async function embed(modules: Record<string, Record<string, Embedded>>): Promise<void> {
  // A script may reach the module that it goes into, by way of code that it then leaves out.
  for (const [module, names] of Object.entries(modules))
    writeFileSync(
      `dist/${module}.js`,
      Object.keys(names)
        .map((name) => `export let ${name};\n`)
        .join(''),
    );
  for (const [module, names] of Object.entries(modules)) {
    let text = '';
    for (const [name, what] of Object.entries(names))
      text += `export const ${name} = ${JSON.stringify(await valueOf(what))};\n`;
    writeFileSync(`dist/${module}.js`, text);
  }
}
