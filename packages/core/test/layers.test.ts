import { fileURLToPath } from 'node:url';
import { ESLint } from 'eslint';
import ts from 'typescript-eslint';
import { expect, test } from 'vitest';

const cwd = fileURLToPath(new URL('../../..', import.meta.url));
// These rules need no types, which take most of the time.
const eslint = new ESLint({ cwd, overrideConfig: ts.configs.disableTypeChecked });

const UPWARD = 'import-x/no-restricted-paths';
const CIRCLE = 'import-x/no-cycle';

test.each([
  ['a lower layer', 'runtime/trace.ts', `export { TYPES } from '../data/dtypes.js';`, []],
  ['a higher layer', 'data/allocations.ts', `export { driver } from '../runtime/driver.js';`, [UPWARD]],
  ['a type of a higher layer', 'runtime/trace.ts', `export type { Mailbox } from '../messages/mailbox.js';`, [UPWARD]],
  ['a higher layer, on demand', 'data/allocations.ts', `await import('../runtime/driver.js');`, [UPWARD]],
  ['a folder of the same layer', 'windows/state.ts', `export { ANY } from '../messages/match-queue.js';`, [UPWARD]],
  ['a higher feature', 'features/elastic/origin.ts', `export type { InitOptions } from '../init/init.js';`, [UPWARD]],
  ['a circle of values', 'runtime/driver.ts', `export { PendingHandle } from './handle.js';`, [CIRCLE]],
  ['a circle of types', 'runtime/driver.ts', `export type { Handle } from './handle.js';`, []],
  ['a circle through #platform', 'data/objects/deserialize.ts', `export { platform } from '#platform';`, [CIRCLE]],
  ['a platform by its name', 'runtime/trace.ts', `export * from '../portable-platform.js';`, ['no-restricted-imports']],
])('the lint judges an import of %s', async (_, file, source, rules) => {
  const [{ messages }] = await eslint.lintText(source, { filePath: `packages/core/src/${file}` });
  expect(messages.map(({ ruleId }) => ruleId)).toEqual(rules);
});
