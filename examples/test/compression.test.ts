import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { node } from '../../tools/conformance/harness/processes.js';

/** The numbers in each row of the table that the benchmark prints. */
async function table(...args) {
  const { status, stdout, stderr } = await node([
    fileURLToPath(new URL('../dist/compression/main.js', import.meta.url)),
    ...args,
  ]).done;
  expect([status, stderr]).toEqual([0, '']);
  const rows = stdout
    .match(/^\|.*(?=\|$)/gm)
    .slice(2)
    .map((line) => line.split('|').slice(1));
  return Object.fromEntries(
    rows.map(([name, ...cells]) => [name.trim(), cells.map((cell) => parseFloat(cell.replaceAll(',', '')))]),
  );
}

test('3 and 5 ranks send as much less as each compressor promises', async () => {
  const rows = await table('traffic');
  const leastSavings = {
    "cast('f16')": 1.95,
    "cast('bf16')": 1.95,
    'quantize({ bits: 8 })': 3.5,
    'quantize({ bits: 4 })': 7,
    'randomK({ ratio: 0.1 })': 9,
    'topK({ ratio: 0.01 })': 15,
    'powerSgd({ rank: 2 })': 12,
  };
  for (const [ranks, column] of [
    [3, 0],
    [5, 2],
  ]) {
    // The count is sound if the dense call shows the least that an allReduce of 50,890 f32 can send.
    const overhead = rows.dense[column] / ((2 * 4 * 50_890 * (ranks - 1)) / ranks);
    expect(overhead).toBeCloseTo(1, 4);
    for (const [name, least] of Object.entries(leastSavings))
      expect(rows.dense[column] / rows[name][column], `${name} on ${ranks} ranks`).toBeGreaterThanOrEqual(least);
  }
});

test('MNIST on 4 ranks ends within a point of dense with each compressor', async () => {
  const rows = await table('training', '--epochs', process.env.TUTTI_TEST_EPOCHS ?? 1);
  expect([Object.keys(rows).length, rows.dense[0] > 88]).toEqual([8, true]);
  for (const [name, [accuracy]] of Object.entries(rows)) expect(accuracy, name).toBeGreaterThan(rows.dense[0] - 1);
});
