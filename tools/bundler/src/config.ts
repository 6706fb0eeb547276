/**
 * Rolldown's configuration for a package that every rank loads. Node takes longer to find and link 250 modules than to start
 * a thread, so it gets them joined into a few files. Browsers' bundlers and the unit tests get them one by one.
 */
import { readdirSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import type { OutputOptions, RolldownOptions } from 'rolldown';
import { inline, INLINE, SOURCE } from './inline.js';

/** The maps point into `src`, which is published too. */
const OUTPUT: OutputOptions = { dir: 'dist', sourcemap: true, sourcemapExcludeSources: true };

const SHARED: RolldownOptions = {
  plugins: [inline],
  // A warning fails the build, so none may depend on how busy the machine is.
  checks: { circularDependency: true, bundlerTimings: false },
  onLog: (level, log, report) => report(level === 'warn' ? 'error' : level, log),
};

/** `entries` gives the source of each file that Node starts from. The first is the package's main entry. */
export function bundles(entries: Record<string, string>): RolldownOptions[] {
  const sources = readdirSync('src', { recursive: true, encoding: 'utf8' }).filter(
    (name) => name.endsWith('.ts') && !(name.slice(0, -3) in entries),
  );
  const main = resolve(Object.values(entries)[0]);
  const modules: RolldownOptions = {
    ...SHARED,
    input: sources.map((name) => `src/${name}`),
    platform: 'neutral',
    external: /^(node:|@tutti\/|#)/,
    treeshake: false,
    output: {
      ...OUTPUT,
      preserveModules: true,
      preserveModulesRoot: 'src',
      entryFileNames: ({ name, facadeModuleId }) =>
        INLINE.test(facadeModuleId ?? '') ? `inline/${basename(name)}.js` : '[name].js',
    },
  };
  const joined: RolldownOptions = {
    ...SHARED,
    input: entries,
    platform: 'node',
    external: /^@tutti\//,
    resolve: { conditionNames: [SOURCE, 'node'] },
    preserveEntrySignatures: 'allow-extension',
    output: {
      ...OUTPUT,
      chunkFileNames: 'node-part-[name].js',
      minifyInternalExports: false,
      // Every rank would have to scan the doc comments. The source maps lead to them.
      comments: { jsdoc: false },
      // All that the main entry imports goes in one file, where V8 also treats more of it as constant.
      codeSplitting: { groups: [{ name: 'main', test: (id) => id === main }] },
    },
  };
  return [modules, joined];
}
