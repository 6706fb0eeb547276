// Backends that were written for the first release still compile, and still pass the suite.
import { fileURLToPath } from 'node:url';
import { checkBackend } from '@tutti/conformance';
import { expect, test } from 'vitest';
import { node } from '../harness/processes.js';
import * as backends from '../released-backend/index.js';
import { FULL } from '../transports.js';

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

/** One scenario for each part of a link. */
const SAMPLE =
  /^(random programs|a min scan|an exchange round|waitSync|shrink|ranks that disagree|abort returns|a window takes|window atomics|a message outlasts|a forced algorithm|a window accumulates|skewed batches|long batches|an array reduces)/;
const OPTIONS = { sizes: [3], only: FULL ? undefined : SAMPLE };

test('they compile against the present types', async () => {
  const tsc = pathOf('../../../node_modules/typescript/bin/tsc');
  expect(await node([tsc, '--project', pathOf('../released-backend')]).done).toMatchObject({ stdout: '', status: 0 });
});

test.each([
  ['bare', 'processes'],
  ['full', 'threads'],
  ['full', 'processes'],
  ['whole', 'threads'],
  ['patching', 'processes'],
  ['forwarding', 'threads'],
  ['forwarding', 'processes'],
] as const)('%s passes on %s', async (exportName, mode) => {
  const { ok, text } = await checkBackend(pathOf('../released-backend/index.ts'), {
    ...OPTIONS,
    exportName,
    modes: [mode],
  });
  expect(ok, text).toBe(true);
});

test.each(['bare', 'full', 'patching'])('%s passes in one thread', async (name) => {
  const { ok, text } = await checkBackend(backends[name], OPTIONS);
  expect(ok, text).toBe(true);
  if (name === 'patching') expect(backends.counts.notes).toBeGreaterThan(0);
});
