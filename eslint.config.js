import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

const SOURCES = ['{packages,tools}/*/src/**/*.ts', '{bench,examples}/src/**/*.ts', 'examples/browser/*.ts'];

const NATIVE_BACKEND = ['core', 'core/backend', 'wasm-cpu', 'wasm-cpu/host'];
/** The direction of dependencies: what each package's source may import from the others. */
const MAY_IMPORT = {
  core: ['core'],
  'wasm-cpu': ['core', 'core/backend', 'core/internal'],
  cli: ['core', 'core/launcher'],
  ucx: [...NATIVE_BACKEND, 'core/internal'],
  'native-cuda': NATIVE_BACKEND,
  compression: ['core', 'core/backend'],
  tfjs: ['core', 'compression'],
};
/** These must also run outside Node, so only their `node` folders may import its modules. */
const PORTABLE = ['core', 'wasm-cpu', 'compression', 'tfjs'];

function boundaries(name, portable) {
  const allowed = MAY_IMPORT[name].map((other) => `${other}$`).join('|') || '$';
  const patterns = [
    { regex: `^@tutti/(?!${allowed})`, message: `@tutti/${name} may not depend on it.` },
    { regex: '/(packages|tools|src|dist)/', message: 'Import another package by its name.' },
    ...(portable ? [{ regex: '^node:|/node/', message: 'Go through #platform.' }] : []),
  ];
  return {
    files: [`packages/${name}/src/**`],
    ignores: portable ? [`packages/${name}/src/node/**`] : [],
    rules: {
      'no-restricted-imports': ['error', { patterns }],
      'no-restricted-globals': portable ? ['error', 'process', 'Buffer', 'setImmediate'] : 'off',
    },
  };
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
    },
  },
  Object.keys(MAY_IMPORT).map((name) => boundaries(name, false)),
  PORTABLE.map((name) => boundaries(name, true)),
);
