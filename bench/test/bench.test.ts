import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { COLLECTIVES } from '../../packages/core/dist/runtime/calls/collectives.js';
import { ALGORITHMS } from '../../packages/core/dist/schedules/algorithms/index.js';
import { testWith } from '../../tools/conformance/harness/needs.js';
import { node, scratchFolder } from '../../tools/conformance/harness/processes.js';
import { judgeHosts } from '../dist/model/hosts.js';
import { judge } from '../dist/model/selection.js';
import { predict } from '../dist/model/simulate.js';

const bench = (...args) => node([fileURLToPath(new URL('../dist/main.js', import.meta.url)), ...args]).done;
const withPeers = testWith('compiler', 'namespaces', 'openmpi', 'mpich');

test('the model gives the costs that can be worked out by hand', () => {
  const network = { latency: 100, overhead: 10, perByte: 1, perLocalByte: 0 };
  const time = (name, size) =>
    predict(ALGORITHMS.get(name), { collective: COLLECTIVES.broadcast, size, count: 1 }, network);
  // A hop is an overhead at each end, the latency, and four bytes. The root of a star also sends each message in turn.
  expect([time('chain', 5), time('direct', 4)]).toEqual([4 * 124, 2 * 14 + 124]);
});

test('by the model, the selection is never half as slow again as the best algorithm', () => {
  const verdicts = [...judge([4, 12, 40], [64, 4096, 2 ** 15, 2 ** 18, 2 ** 21, 2 ** 25])];
  expect(verdicts.length).toBeGreaterThan(200);
  expect(verdicts.filter(({ regret }) => !(regret < 1.5))).toEqual([]);
});

test('so is the choice between two levels and a flat schedule', () => {
  const clusters = [
    [2, 4],
    [4, 8],
    [8, 3],
  ];
  const verdicts = [...judgeHosts(clusters, [4096, 2 ** 15, 2 ** 18, 2 ** 21, 2 ** 24])];
  expect(verdicts.filter(({ chosen }) => chosen === 'two-level').length).toBeGreaterThan(50);
  expect(verdicts.filter(({ regret }) => !(regret < 1.5))).toEqual([]);
});

withPeers('a comparison runs every library, and draws its chart', { timeout: 400_000 }, async () => {
  const chart = join(scratchFolder(), 'chart.svg');
  const { status, stdout } = await bench('threads-alloc', '--sizes', '8,4096', '--rounds', '1', '--chart', chart);
  expect([status, stdout]).toEqual([0, expect.stringMatching(/tutti.*openmpi[^]*4096( +│ [\d.]+){3}/)]);
  expect(readFileSync(chart, 'utf8')).toMatch(/<polyline points="[\d., ]+"[^]*threads-alloc/);
});

withPeers('two hosts are compared in every way, and each checks its results', { timeout: 400_000 }, async () => {
  const { status, stdout } = await bench('link', '--sizes', '4096', '--rounds', '1', '--buffers', 'plain');
  expect([status, stdout]).toEqual([0, expect.stringMatching(/tls.*clear.*ucx.*openmpi-ucx[^]*4096( +│ [\d.]+){8}/)]);
});

withPeers('every program gets the result of its counterpart in C or on one thread', { timeout: 400_000 }, async () => {
  const { status, stdout } = await bench('programs', '--rounds', '1');
  expect([status, stdout.match(/mix, 2,000|first 2,000|conjugate|stencil|PageRank/g).length]).toEqual([0, 14]);
});

withPeers('irregular access gets the results of its counterparts in C', { timeout: 400_000 }, async () => {
  const { status, stdout } = await bench('irregular', '--indices', '100000', '--rounds', '1');
  expect([status, stdout.match(/histogram|index-gather|shuffle|group-by|ten times/g).length]).toEqual([0, 21]);
});

test.each([
  ['fast'],
  ['--pattern', 'random'],
  ['--sizes', '1K'],
  ['--collective', 'scan'],
  ['--ranks', '0'],
  ['--link', 'wan'],
])('%s is refused with the usage', async (...args) => {
  const { status, stderr } = await bench(...args);
  expect([status, stderr]).toEqual([1, expect.stringContaining('Usage: npm run bench')]);
});
