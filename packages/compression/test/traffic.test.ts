import { launch } from '@tutti/core';
import { expect, test } from 'vitest';
import { OVER_TCP } from '../../../tools/conformance/jobs/transport.js';
import { withVariables } from '../../../tools/conformance/transports.js';

const JOB = new URL('jobs/excess.js', import.meta.url);
const SIZES = process.env.TUTTI_TEST_SIZES?.split(',').map(Number) ?? [4];

test.each(SIZES)('over TCP on %i ranks, no setting sends more than the dense call', async (ranks) => {
  const excesses = await withVariables(OVER_TCP, () => launch(JOB, { ranks, mode: 'processes', backend: 'wasm-cpu' }));
  const totals = Object.keys(excesses[0]).map((name) => [name, excesses.reduce((sum, own) => sum + own[name], 0)]);
  expect(totals.length).toBeGreaterThan(200);
  expect(totals.filter(([, bytes]) => bytes > 0)).toEqual([]);
});
