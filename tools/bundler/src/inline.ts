/**
 * Imports that give text, for what a package would otherwise read from files of its own, which a user's bundle leaves behind.
 * `inline.d.ts` describes them. Rolldown and Vitest both use this plugin.
 */
import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { build, type Plugin } from 'rolldown';

/** The condition in a package's `exports` and `imports` that leads to its TypeScript. */
export const SOURCE = 'tutti-source';

export const INLINE = /\?(gzip|script|program)$/;
const exporting = (text: string): string => `export default ${JSON.stringify(text)};`;

/** A script's thread starts no other and imports nothing lazily, so the code for those is left out. */
const withoutLazyParts: Plugin = {
  name: 'without-lazy-parts',
  resolveDynamicImport: () => false,
  resolveId: { filter: { id: INLINE }, handler: (specifier) => specifier },
  load: { filter: { id: INLINE }, handler: () => exporting('') },
};

async function commonJsOf(input: string, plugin: Plugin): Promise<string> {
  const { output } = await build({
    input,
    platform: 'node',
    plugins: [plugin],
    resolve: { conditionNames: [SOURCE, 'node', 'default'] },
    // A program cannot hold its own text.
    external: ['@tutti/wasm-cpu/standalone'],
    transform: { define: { 'import.meta.url': 'undefined' } },
    treeshake: { moduleSideEffects: false },
    output: {
      format: 'cjs',
      codeSplitting: false,
      strict: true,
      exports: 'named',
      esModule: false,
      generatedCode: { symbols: false },
      comments: false,
    },
    checks: { bundlerTimings: false },
    write: false,
  });
  return output[0].code;
}

async function textOf(id: string): Promise<string> {
  const path = id.replace(INLINE, '');
  if (id.endsWith('?gzip')) return gzipSync(readFileSync(path), { level: 9 }).toString('base64');
  return commonJsOf(path, id.endsWith('?script') ? withoutLazyParts : inline);
}

export const inline: Plugin = {
  name: 'inline',
  resolveId: {
    filter: { id: INLINE },
    async handler(specifier, importer) {
      const [path, kind] = specifier.split(INLINE);
      const file = await this.resolve(path, importer);
      return file && `${file.id}?${kind}`;
    },
  },
  load: {
    filter: { id: INLINE },
    handler: async (id) => ({ code: exporting(await textOf(id)), moduleType: 'js', map: { mappings: '' } }),
  },
};
