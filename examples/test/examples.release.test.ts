import { describe, expect, test } from 'vitest';
import { table } from './compression.shared.js';
import { exampleTests } from './examples.shared.js';

describe('on processes', () => exampleTests('processes'));

test('MNIST on 4 ranks ends within a point of dense with each compressor', async () => {
  const rows = await table('training', '--epochs', process.env.TUTTI_TEST_EPOCHS ?? 1);
  expect([Object.keys(rows).length, rows.dense[0] > 88]).toEqual([8, true]);
  for (const [name, [accuracy]] of Object.entries(rows)) expect(accuracy, name).toBeGreaterThan(rows.dense[0] - 1);
});
