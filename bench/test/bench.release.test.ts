// The longer benchmarks. Each compares its results with its counterparts', and stops if they differ.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { testWith } from '../../tools/conformance/harness/needs.js';
import { scratchFolder } from '../../tools/conformance/harness/processes.js';
import { bench, expectRatio, tableOf, withPeers } from './bench.shared.js';

const LONG = { timeout: 400_000 };
const IRREGULAR = ['irregular', '--indices', '100000', '--rounds', '1'];
const combined = (names, places) => names.flatMap((name) => places.map((on) => `${name} on ${on}`));

withPeers('two hosts are compared in every way', LONG, async () => {
  const [row, ...others] = await tableOf('link', '--sizes', '4096', '--rounds', '1', '--buffers', 'plain');
  expect([row.bytes, others]).toEqual([4096, []]);
  for (const way of ['tls', 'clear', 'ucx'])
    expectRatio(row[`${way} speed-up`], Math.min(row.openmpi, row['openmpi-ucx']), row[way]);
});

withPeers('fit is timed with and without overlap, which must give the same weights', LONG, async () => {
  const rows = await tableOf('overlap', '--rounds', '1');
  expect(rows.map(({ KiB }) => KiB)).toEqual([3080, 195, 195]);
  for (const { speedUp, oneBucketMs, fitMs } of rows) expectRatio(speedUp, oneBucketMs, fitMs);
});

test(
  'checkpoints are timed beside plain writes and reads, and take under 128 MiB beyond their data',
  LONG,
  async () => {
    const rows = await tableOf('checkpoint', '--mebibytes', '512', '--rounds', '1');
    expect(rows.map(({ field }) => field)).toEqual(expect.arrayContaining(['sharded', 'common', 'rows as columns']));
    for (const row of rows) {
      expectRatio(row.speed, row['plain ms'], row.ms);
      expect(row['extra MiB']).toBeLessThan(128);
    }
  },
);

withPeers('a start over ssh is timed beside mpirun', LONG, async () => {
  const [row] = await tableOf('start', '--rounds', '1');
  for (const peer of ['node', 'C'])
    expectRatio(row[`speed-up over ${peer}`], row[`mpirun ${peer} ms`], row['tutti ms']);
});

withPeers('every program is timed beside its counterpart in C or on one thread', LONG, async () => {
  const rows = await tableOf('programs', '--rounds', '1', '--steps', '10');
  expect(rows.map(({ program, on }) => `${program} on ${on}`)).toEqual([
    ...combined(
      ['mix, 2,000 calls', 'mix, its first 2,000'],
      ['threads-alloc', 'threads-plain', 'ucx-alloc', 'ucx-plain'],
    ),
    ...combined(['conjugate gradient', 'stencil', 'PageRank'], ['threads', 'ucx']),
    ...['threads', 'shm'].flatMap((on) =>
      combined(
        ['a', 'the first'].map((pass) => `halo of 16^3 by grid, ${pass} pass of 10 steps`),
        [on],
      ),
    ),
    ...combined(
      ['halo of 16^3 by messages, all passes of 10 steps', 'halo of 64^3 by grid, a pass of 1 steps'],
      ['threads', 'shm'],
    ),
    ...combined(['halo of 16^3 by grid, a pass of 5 steps', 'halo of 64^3 by grid, a pass of 1 steps'], ['tcp']),
    ...combined(
      [512, 4096].map((side) => `transpose of ${side}^2 by copyTo, a pass of 1 steps`),
      ['threads', 'shm'],
    ),
  ]);
  for (const { speedUp, otherMs, tuttiMs } of rows) expectRatio(speedUp, otherMs, tuttiMs);
});

withPeers('irregular access is timed beside its counterparts in C', LONG, async () => {
  const rows = await tableOf(...IRREGULAR);
  expect([rows.length, new Set(rows.map(({ kernel, on }) => `${kernel} on ${on}`))]).toEqual([
    24,
    new Set([
      ...combined(
        ['histogram', 'index-gather', 'skewed histogram', 'shuffle', 'shuffle into out'],
        ['threads', 'shm', 'tcp'],
      ),
      'Arrow group-by on threads',
      ...combined(['ten times the indices'], ['threads', 'tcp']),
    ]),
  ]);
  for (const { speedUp, ratio, otherMs, tuttiMs } of rows) {
    if (ratio === undefined) expectRatio(speedUp, otherMs, tuttiMs);
    else expectRatio(ratio, tuttiMs, otherMs);
  }
});

withPeers.each([
  [['programs', '--rounds', '1'], 'result', /ucx .* gave 12345, but .* gave /],
  [IRREGULAR, 'check', /^shm gave .*: 12345.*, but threads gave /],
])('%j stops at a wrong result', LONG, async (args, field, message) => {
  // Ranks that are processes report this number in place of their own.
  const preload = join(scratchFolder(), 'wrong.cjs');
  writeFileSync(
    preload,
    `const { log } = console;
    if (require('node:worker_threads').isMainThread && process.env.TUTTI_RANK)
      console.log = (line) => log(line.replace(/"${field}":[^,}]+/, '"${field}":12345'));`,
  );
  const { status, stderr } = await bench(args, { NODE_OPTIONS: `--require ${preload}` });
  expect([status, stderr]).toEqual([1, expect.stringMatching(message)]);
});

testWith('chromium')('a page and Node are timed beside a bare WebSocket', LONG, async () => {
  const [row, ...others] = await tableOf('web', '--sizes', '4096', '--rounds', '1');
  expect([row.bytes, others]).toEqual([4096, []]);
  expectRatio(row.ratio, row.tuttiMs, row.bareMs);
});

testWith('chromium')('WebGPU is timed beside a read-back by hand', LONG, async () => {
  const rows = await tableOf('webgpu', '--sizes', '4096', '--rounds', '1');
  expect(rows.map(({ work }) => work)).toEqual(['read and write', 'allReduce']);
  for (const { ratio, tuttiMs, byHandMs } of rows) expectRatio(ratio, tuttiMs, byHandMs);
});
