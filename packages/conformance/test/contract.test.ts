// Backends that use only the public contract pass the suite.
import { fileURLToPath } from 'node:url';
import { checkBackend } from '@tutti/conformance';
import { expect, test } from 'vitest';
import * as backends from './own-backend/index.js';

const module = fileURLToPath(new URL('own-backend/index.ts', import.meta.url));

/** One scenario for each part of a link. */
const only =
  /^(a min scan|an exchange round|waitSync|shrink|ranks that disagree|abort returns|a window takes|window atomics|a message outlasts|a forced algorithm|an array reduces|a grid's ghosts)/;

test.each([
  ['bare', 'threads'],
  ['bare', 'processes'],
  ['patching', 'processes'],
  ['forwarding', 'threads'],
] as const)('%s passes on %s', async (exportName, mode) => {
  const { ok, text } = await checkBackend(module, { sizes: [3], only, exportName, modes: [mode] });
  expect(ok, text).toBe(true);
});

test("in one thread, a wrapper's own `post` gets the notes", async () => {
  const { ok, text } = await checkBackend(backends.patching, { sizes: [3], only });
  expect(ok, text).toBe(true);
  expect(backends.counts.notes).toBeGreaterThan(0);
});
