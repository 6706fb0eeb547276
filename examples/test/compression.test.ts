import { expect, test } from 'vitest';
import { table } from './compression.shared.js';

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
