// `npm run test:quick`: the unit and property tests and the conformance suite, on the sources, with nothing built.
import { readdirSync, readFileSync } from 'node:fs';
import { defineConfig } from 'vitest/config';
import { inline, SOURCE } from './tools/bundler/src/inline.js';

/** The first three need the build, and the others take too long. */
const LEFT_OUT = ['**/{saved-state,types}.test.ts', '**/shrink/**', '**/{algorithms,layers,*.release}.test.ts'];
/** A test that imports from `tools` starts built programs, or needs native tools. */
const units = ['core', 'wasm-cpu', 'compression']
  .map((name) => `packages/${name}/test`)
  .flatMap((folder) =>
    readdirSync(folder, { recursive: true }).map((name) => `${folder}/${name.replaceAll('\\', '/')}`),
  )
  .filter((path) => path.endsWith('.test.ts') && !readFileSync(path, 'utf8').includes('/tools/'));

export default defineConfig({
  plugins: [inline],
  resolve: { alias: [{ find: /^(\..*)\/dist\/(.*)\.js$/, replacement: '$1/src/$2.ts' }] },
  ssr: { resolve: { conditions: [SOURCE, 'node'] } },
  test: {
    include: ['tools/conformance/quick/*.test.ts', ...units],
    exclude: LEFT_OUT,
    maxWorkers: 2,
    testTimeout: 60_000,
    // Many tests stall a collective on purpose.
    execArgv: ['--disable-warning=TuttiWarning'],
  },
});
