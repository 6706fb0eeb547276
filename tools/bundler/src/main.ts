/**
 * Joins the compiled modules of the package in the current folder into a few files for Node, beside them in `dist`.
 * Every rank loads the package anew, and Node takes longer to find and link 150 modules than to start a thread.
 *
 * The manifest's `nodeBundle` names each entry, and the module in `dist` that it is made from.
 */
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { isAbsolute, resolve } from 'node:path';
import { rollup, type Plugin } from 'rollup';
import { compact } from './compact.js';
import { embed, type Embedded } from './embed.js';
import { filesIn, leaveOutUnreached, type Exports } from './unreached.js';

const {
  exports,
  imports,
  nodeBundle,
  embed: embedded,
} = JSON.parse(readFileSync('package.json', 'utf8')) as {
  exports: Exports;
  imports: Record<string, { node: string; default: string }>;
  nodeBundle: Record<string, string>;
  embed: Record<string, Record<string, Embedded>>;
};

const forNode: Plugin = {
  name: 'for-node',
  resolveId: (specifier) => (specifier.startsWith('#') ? resolve(imports[specifier].node) : null),
};

for (const name of readdirSync('dist')) if (name.startsWith('node-part-')) rmSync(`dist/${name}`);
await embed(embedded);

const bundle = await rollup({
  input: Object.fromEntries(Object.entries(nodeBundle).map(([name, module]) => [name, `dist/${module}.js`])),
  external: (specifier) => !/^[.#]|^dist\//.test(specifier) && !isAbsolute(specifier),
  plugins: [forNode],
  preserveEntrySignatures: 'strict',
  onwarn(warning): void {
    throw new Error(warning.message);
  },
});

/** All that the first entry imports goes in one file, where V8 also treats more of it as constant. */
const main = new Set([resolve(`dist/${Object.values(nodeBundle)[0]}.js`)]);
const { output } = await bundle.write({
  dir: 'dist',
  chunkFileNames: 'node-part-[name].js',
  minifyInternalExports: false,
  hoistTransitiveImports: false,
  manualChunks(id, { getModuleInfo }) {
    if (main.size === 1) for (const one of main) for (const other of getModuleInfo(one)!.importedIds) main.add(other);
    return main.has(id) ? 'main' : undefined;
  },
});
const joined = output.map(({ fileName }) => fileName);
compact('dist', joined);
leaveOutUnreached('dist', [...joined.map((name) => `dist/${name}`), ...filesIn(exports), imports['#platform'].default]);
