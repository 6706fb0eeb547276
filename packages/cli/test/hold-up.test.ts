import { expect, test } from 'vitest';
import { findHoldUp } from '../dist/status/hold-up.js';
import { linesOf } from '../dist/status/text.js';

const withShares = (shares) =>
  shares.map((waitShare, rank) => ({ rank, host: 'a', state: 'running', waitsFor: [], waitShare }));
const stuck = (rank, ...waitsFor) => ({ rank, state: 'waiting', callMs: 5000, quietMs: 5000, waitsFor });
const running = (rank) => ({ rank, state: 'running', quietMs: 5000, waitsFor: [] });

test.each([
  ['30 ms late in steps of a second', [0.03, 0, 0.031, 0.029], [1]],
  ['late on a crowded host', [0.97, 0.96, 0.8, 0.98], [2]],
  ['a slow host', [0.5, 0.52, 0.05, 0.04], [2, 3]],
  ['ranks in step', [0.1, 0.12, 0.15, 0.11], undefined],
  ['ranks that hardly wait', [0, 0.01], undefined],
  ['a coordinator that waits for its workers', [0.99, 0.01, 0.02, 0.01], undefined],
  ['one rank', [0], undefined],
])('by the shares of waiting: %s', (_, shares, ranks) => {
  expect(findHoldUp(withShares(shares), 60_000)).toEqual(ranks && { ranks, why: 'slow' });
});

test('a job that has just begun is not judged by its shares', () => {
  expect(findHoldUp(withShares([0.9, 0]), 200)).toBeUndefined();
});

test.each([
  ['the end of a chain', [stuck(0, 1), stuck(1, 2), running(2), running(3)], { ranks: [2], why: 'absent' }],
  ['a circle, without its tail', [stuck(0, 1), stuck(1, 2), stuck(2, 1)], { ranks: [1, 2], why: 'deadlock' }],
  ['no circle that a receive from any rank may open', [stuck(0, 1), stuck(1), running(2)], undefined],
  ['no old receive of a rank that goes on', [{ ...stuck(0, 1), quietMs: 10 }, running(1)], undefined],
])('by who waits for whom: %s', (_, ranks, expected) => {
  expect(findHoldUp(ranks, 60_000)).toEqual(expected);
});

test('a table that must fit a screen keeps the rank that holds the others up', () => {
  const ranks = withShares(Array.from({ length: 128 }, (_, rank) => (rank === 77 ? 0 : 0.9)));
  const lines = linesOf({ backend: 'wasm-cpu', runningMs: 5000, ranks, holdUp: findHoldUp(ranks, 5000) }, 23);
  expect(lines).toHaveLength(23);
  expect(lines.slice(-3)).toEqual([
    expect.stringMatching(/^ +77 +a +- +0%/),
    'and 109 more',
    'Rank 77 holds the others up: it waits 0% of the time, and the others 90%.',
  ]);
});
