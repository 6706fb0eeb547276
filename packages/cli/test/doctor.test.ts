import { expect, test } from 'vitest';
import { tutti } from '../../../tools/conformance/harness/processes.js';

test('doctor runs both modes, and keeps the token to itself', async () => {
  const { status, stdout } = await tutti(['doctor', '--json'], { TUTTI_TOKEN: 'hush', TUTTI_BACKEND: 'wasm-cpu' }).done;
  const trial = { ok: true, selection: { chosen: 'wasm-cpu' } };
  expect([status, stdout.includes('hush')]).toEqual([0, false]);
  expect(JSON.parse(stdout)).toMatchObject({ node: process.version, threads: trial, processes: trial });
});

test('doctor fails, and says why, when a job would', async () => {
  const { status, stdout } = await tutti(['doctor'], { TUTTI_TIMEOUT_MS: 'soon', TUTTI_JOIN_TIMEOUT_MS: 'soon' }).done;
  expect([status, stdout]).toEqual([1, expect.stringMatching(/threads: failed\n.*TIMEOUT_MS/)]);
});
