import { readdirSync } from 'node:fs';
import js from '@eslint/js';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

const SOURCES = ['{packages,tools}/*/src/**/*.ts', '{bench,examples}/src/**/*.ts', 'examples/browser/*.ts'];

const PART = ['core', 'core/backend', 'core/internal'];
const BINDINGS = ['native-runtime', 'native-runtime/loader'];
/** The direction of dependencies: what each package's source may import from the others. */
const MAY_IMPORT = {
  core: ['core'],
  'wasm-cpu': [...PART, 'core/progress'],
  cli: ['core', 'core/launcher'],
  'native-runtime': ['core'],
  shm: [...PART, 'native-runtime/loader'],
  ucx: [...PART, ...BINDINGS, 'shm', 'wasm-cpu/host'],
  'native-cuda': [...PART, ...BINDINGS],
  checkpoint: ['core', 'core/backend', 'core/checkpointing'],
  compression: ['core', 'core/backend'],
  tfjs: ['core', 'compression'],
  web: [...PART, 'core/gateway'],
  conformance: ['core', 'core/launcher', 'compression'],
};
/** These must also run outside Node, so only their `node` folders may import its modules. */
const PORTABLE = ['core', 'wasm-cpu', 'compression', 'tfjs', 'web'];

function boundaries(name, portable) {
  const allowed = MAY_IMPORT[name].map((other) => `${other}$`).join('|') || '$';
  const patterns = [
    { regex: `^@tutti/(?!${allowed})`, message: `@tutti/${name} may not depend on it.` },
    { regex: '/(packages|tools|src|dist)/', message: 'Import another package by its name.' },
    ...(portable ? [{ regex: '^node:|/node/|/portable-platform', message: 'Go through #platform.' }] : []),
  ];
  return {
    files: [`packages/${name}/src/**`],
    ignores: portable ? [`packages/${name}/src/**/node/**`, `packages/${name}/src/node-platform.ts`] : [],
    rules: {
      'no-restricted-imports': ['error', { patterns }],
      'no-restricted-globals': portable ? ['error', 'process', 'Buffer', 'setImmediate'] : 'off',
    },
  };
}

const CORE = 'packages/core/src';
/**
 * Core's layers, lowest first. A file may import from its own folder and from lower layers, types included.
 * Folders that share a layer may not import each other. docs/contributing/architecture.md says what each is for.
 */
const LAYERS = [
  ['limits.ts', 'wording.ts'],
  ['errors.ts'],
  ['values.ts'],
  ['checks.ts', 'variables.ts'],
  ['data'],
  ['backend'],
  ['node'],
  ['status'],
  ['transport', 'schedules', 'device'],
  ['runtime'],
  ['messages', 'windows'],
  ['device-calls', 'membership', 'progress'],
  ['api'],
  ['features/arrays', 'features/grids', 'features/rpc', 'features/shuffle'],
  ['features/services'],
  ['features/communicator'],
  ['features/elastic'],
  ['features/init', 'features/checkpointing'],
  ['features/launch'],
  ['features/pool'],
  ['platform.ts', 'exports.ts', 'internal.ts'],
  ['node-platform.ts', 'portable-platform.ts', 'index.ts', 'browser-index.ts'],
];

const inCore = (name) => `${import.meta.dirname}/${CORE}/${name}`;
/** Any layer may import `#platform`. Circles through it are looked for here on the web, and by the bundler in Node. */
const PLATFORM = 'portable-platform.ts';

function layers() {
  const namesIn = (folder) =>
    readdirSync(inCore(folder)).flatMap((name) => (name.startsWith('.') ? [] : folder + name));
  const unplaced = [...namesIn(''), ...namesIn('features/')].filter(
    (name) => name !== 'features' && !LAYERS.flat().includes(name),
  );
  if (unplaced.length > 0) throw new Error(`${CORE}: give ${unplaced.join(', ')} a layer in eslint.config.js.`);
  const zones = LAYERS.flatMap((layer, level) =>
    layer.flatMap((name) => {
      const from = LAYERS.slice(level)
        .flat()
        .filter((other) => other !== name && other !== PLATFORM);
      const message = `${name} may import only lower layers. Move the code, or have the lower layer declare an interface.`;
      return { target: inCore(name), from: from.map(inCore), message };
    }),
  );
  return {
    files: [`${CORE}/**/*.ts`],
    rules: { 'import-x/no-restricted-paths': ['error', { zones: zones.filter(({ from }) => from.length > 0) }] },
  };
}

/** Resolves an import to its source. Other packages are left out, as `boundaries` holds those. */
function sourcesResolver() {
  const node = createNodeResolver({ extensionAlias: { '.js': ['.ts'] } });
  const resolve = (path, file) => {
    if (path === '#platform') return { found: true, path: inCore(PLATFORM) };
    return path.startsWith('.') ? node.resolve(path, file) : { found: false };
  };
  return { interfaceVersion: 3, name: 'sources', resolve };
}

export default defineConfig(
  globalIgnores(['**/dist', '**/build', '.nx']),
  js.configs.recommended,
  ts.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { eqeqeq: 'error' } },
  { files: ['**/{browser,site}/**/*.js'], languageOptions: { globals: globals.browser } },
  {
    files: SOURCES,
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      // `NativeF16` is `never` here, but not in a program whose library has Float16Array.
      '@typescript-eslint/no-redundant-type-constituents': 'off',
      // These forms save a line, and cost a reader more than that.
      'no-cond-assign': ['error', 'always'],
      'no-multi-assign': 'error',
      'no-return-assign': ['error', 'always'],
      'no-sequences': ['error', { allowInParentheses: false }],
      'no-restricted-syntax': [
        'error',
        {
          selector: ':not(ExpressionStatement, ForStatement, ForStatement > SequenceExpression) > AssignmentExpression',
          message: 'Write an assignment as a statement of its own.',
        },
      ],
      'max-params': ['error', 8],
    },
  },
  // The bindings have the parameters of their C functions.
  { files: ['**/generated/**'], rules: { 'max-params': 'off' } },
  {
    files: [`${CORE}/**/*.ts`],
    plugins: { 'import-x': importX },
    settings: { 'import-x/extensions': ['.ts'], 'import-x/resolver-next': [sourcesResolver()] },
    rules: {
      // It passes over `import type`, which the next rule demands wherever only types are imported.
      // An import on demand runs after both modules have loaded, so it closes no circle either.
      'import-x/no-cycle': ['error', { allowUnsafeDynamicCyclicDependency: true }],
      '@typescript-eslint/no-import-type-side-effects': 'error',
    },
  },
  layers(),
  Object.keys(MAY_IMPORT).map((name) => boundaries(name, false)),
  PORTABLE.map((name) => boundaries(name, true)),
);
