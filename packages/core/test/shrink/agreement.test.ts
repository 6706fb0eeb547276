import { expect, test } from 'vitest';
import { newestOf } from '../../dist/features/elastic/commits.js';
import { EVERYDAY_SEEDS, simulationTests } from './simulations.js';

simulationTests(0, EVERYDAY_SEEDS);

test('a commit that only a rank which was cut off has made gives way to those of the ranks that went on', () => {
  const cutOff = { term: 1, number: 8, isCurrent: false };
  expect(newestOf([cutOff, { term: 3, number: 8, isCurrent: false }])).toBe(1);
  expect(newestOf([cutOff, { term: 2, number: 7, isCurrent: false }])).toBe(1);
  expect(newestOf([cutOff, { term: 1, number: 7, isCurrent: true }])).toBe(1);
  expect(newestOf([{ term: 1, number: 7, isCurrent: false }, cutOff])).toBe(1);
});
