// Backends that were written for the first release still compile, and still pass the suite.
import { fileURLToPath } from 'node:url';
import { runSuite, SCENARIO_NAMES } from '@tutti/conformance/suite';
import { initAll } from '@tutti/core';
import { expect, test } from 'vitest';
import { node, tutti } from '../harness/processes.js';
import * as backends from '../released-backend/index.js';
import { FULL } from '../transports.js';

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

/** One scenario for each part of a link. */
const SAMPLE =
  '^(random programs|a min scan|an exchange round|waitSync|shrink|ranks that disagree|abort returns|a window takes|window atomics|a message outlasts)';
/** The short path is the heap of `wasm-cpu`, so another engine's calls are all counted as slow. */
const NOT_THE_SHORT_PATH = '^(?!.*(short path|counted as))';
const patternOf = (name) => (!FULL ? SAMPLE : name === 'whole' ? NOT_THE_SHORT_PATH : '.');
const namesOf = (name) => SCENARIO_NAMES.filter((scenario) => new RegExp(patternOf(name)).test(scenario));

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
])('%s passes on %s', async (name, mode) => {
  const job = [pathOf('../jobs/released-backend.ts'), name, patternOf(name)];
  const { records, stderr, status } = await tutti(['run', '-n', 3, '--mode', mode, ...job]).done;
  expect(records, stderr).toEqual(Array(3).fill({ backend: name, ran: namesOf(name).length, complaints: {} }));
  expect(status).toBe(0);
});

test.each(['bare', 'full', 'patching'])('%s passes in one thread', async (name) => {
  const comms = await initAll(3, { backend: backends[name], timeoutMs: 30_000 });
  const run = (comm) => runSuite(comm, namesOf(name)).finally(() => comm.close());
  expect(await Promise.all(comms.map(run))).toEqual([{}, {}, {}]);
  if (name === 'patching') expect(backends.counts.notes).toBeGreaterThan(0);
});
