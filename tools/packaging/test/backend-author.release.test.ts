import { expect, test } from 'vitest';
import { PASSING, shell } from './backend-project.js';

test('the command prints what the page shows', { timeout: 300_000 }, async () => {
  // The page need not change with every new scenario.
  const uncounted = (text) => text.replace(/(\d+) of \1 passed/g, 'all passed');
  const { status, stdout, stderr } = await shell('tutti-conformance backend.ts');
  expect([status, uncounted(stdout), stderr]).toEqual([0, uncounted(PASSING), '']);
});
