import { expect, test } from 'vitest';
import { tutti } from '../../../tools/conformance/harness/processes.js';
import { countWrong, fillInput } from '../dist/bench/check.js';

test('the check counts each wrong element', () => {
  const data = new Float32Array(1000);
  fillInput(data, 'f32', 2);
  const wrong = (rank) => countWrong(data, 'f32', 'sum', true, (i) => [rank, rank + 1, i]);
  expect(wrong(2)).toBe(0);
  expect(wrong(1)).toBeGreaterThan(500);
  data[0] = data[999] = NaN;
  expect(wrong(2)).toBe(2);
});

// A benchmark runs for a set time, and no test here depends on how many calls fit into it. So they run at once.
test.concurrent.each([
  ['put', 'threads'],
  ['get', 'processes'],
  ['fetch-add', 'processes'],
])('%s is timed on %s, and checked', async (access, mode) => {
  const { status, stdout } = await tutti(['bench', access, '-n', 2, '--mode', mode, '-b', '64K', '-e', '64K', '--json'])
    .done;
  expect([status, JSON.parse(stdout)]).toMatchObject([0, [{ size: access === 'fetch-add' ? 8 : 65_536, wrong: 0 }]]);
});

test.concurrent.each([
  ['allreduce', 4 / 3, '-d bf16 -o avg'],
  ['all_reduce', 4 / 3, '--algorithm ring --any-order -d f16 -o prod'],
  ['reduce', 1, '-d i64 -o prod -r 2'],
  ['broadcast', 1, '--mode processes -r 1'],
  ['allGather', 2 / 3, '--buffers plain --pattern repeat'],
  ['gather', 2 / 3, '-d u8'],
  ['scatter', 2 / 3, '-d f8e4m3'],
  ['reduce-scatter', 2 / 3, '-d i8 -o xor'],
  ['alltoall', 2 / 3, '-d f64'],
  ['scan', 1, '-o min'],
])('%s is right, with a bus factor of %f, under %s', async (collective, factor, flags) => {
  const { status, stdout } = await tutti([
    'bench',
    collective,
    '-n',
    3,
    '-b',
    '24',
    '-e',
    '100k',
    '-f',
    4096,
    '--json',
    ...flags.split(' '),
  ]).done;
  const rows = JSON.parse(stdout);
  expect([status, rows.map(({ size, wrong }) => [size, wrong])]).toEqual([
    0,
    [
      [24, 0],
      [98_304, 0],
    ],
  ]);
  expect(rows[1].algbw).toBeCloseTo(98.304 / rows[1].time);
  expect(rows[1].busbw / rows[1].algbw).toBeCloseTo(factor);
});

test.concurrent("the table has nccl-tests' columns", async () => {
  const { stdout } = await tutti(['bench', '-n', 2, '-b', '1K', '-e', '1K']).done;
  expect(stdout).toMatch(
    /size +count +type +op +root +time +algbw +busbw +#wrong.*\n.*\n +1024 +256 +f32 +sum +-1( +[\d.]+){3} +0 /,
  );
});
