import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { COLLECTIVES } from '../../packages/core/dist/runtime/calls/collectives.js';
import { ALGORITHMS } from '../../packages/core/dist/schedules/algorithms/index.js';
import { scratchFolder } from '../../tools/conformance/harness/processes.js';
import { judgeHosts } from '../dist/model/hosts.js';
import { judge } from '../dist/model/selection.js';
import { predict } from '../dist/model/simulate.js';
import { bench, expectRatio, tableOf, withPeers } from './bench.shared.js';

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

withPeers(
  'a comparison times every library, and draws its speed-up over the fastest',
  { timeout: 400_000 },
  async () => {
    const chart = join(scratchFolder(), 'chart.svg');
    const rows = await tableOf('threads-alloc', '--sizes', '8,4096', '--rounds', '1', '--chart', chart);
    expect(rows.map(({ bytes }) => bytes)).toEqual([8, 4096]);
    for (const { bytes, tutti, speedUp, ...peers } of rows) {
      expect(Object.keys(peers), `${bytes} bytes`).toEqual(expect.arrayContaining(['openmpi', 'mpich']));
      expectRatio(speedUp, Math.min(...Object.values(peers)), tutti);
    }
    const [, points] = /<polyline points="([\d., ]+)"[^]*threads-alloc/.exec(readFileSync(chart, 'utf8'));
    const [[leftX, leftY], [rightX, rightY], ...others] = points
      .split(' ')
      .map((point) => point.split(',').map(Number));
    // The greater speed-up is not drawn lower, and SVG counts downwards.
    expect([leftX < rightX, (rightY - leftY) * (rows[1].speedUp - rows[0].speedUp) <= 0, others]).toEqual([
      true,
      true,
      [],
    ]);
  },
);

test.each([
  ['fast'],
  ['--pattern', 'random'],
  ['--sizes', '1K'],
  ['--collective', 'scan'],
  ['--ranks', '0'],
  ['--link', 'wan'],
])('%s is refused with the usage', async (...args) => {
  const { status, stderr } = await bench(args);
  expect([status, stderr]).toEqual([1, expect.stringContaining('Usage: npm run bench')]);
});
