import { expect, test } from 'vitest';
import { COLLECTIVES } from '../../dist/runtime/calls/collectives.js';
import { ALGORITHMS } from '../../dist/schedules/algorithms/index.js';
import { Segments } from '../../dist/schedules/segments.js';
import { check } from './checker.js';

export const CASES = [...ALGORITHMS.values()].flatMap((algorithm) =>
  Object.keys(algorithm.builds).map((collective) => [algorithm.name, collective]),
);
export const hasBlocks = (name) => COLLECTIVES[name].splitsInput || COLLECTIVES[name].joinsOutput;

/** Returns how many steps were checked. `tamper` may change a rank's steps first. */
export function verify(
  name,
  collective,
  size,
  { count, root = 0, segmentLength = 1e9, inPlace = false, uneven = false, order, tamper },
) {
  const algorithm = ALGORITHMS.get(name);
  const { splitsInput, joinsOutput } = COLLECTIVES[collective];
  const all = [...Array(size).keys()];
  const countOf = (from, to) =>
    uneven ? ((joinsOutput ? from : 0) + (splitsInput ? 2 * to : 0) + 1) % (count + 1) : count;
  let checked = 0;
  function segmentsOf(rank) {
    const inputCounts = uneven
      ? all.map((other) => (splitsInput ? countOf(rank, other) : countOf(other, rank)))
      : undefined;
    const outputCounts = uneven && splitsInput && joinsOutput ? all.map((from) => countOf(from, rank)) : inputCounts;
    const layout = {
      collective: COLLECTIVES[collective],
      rank,
      size,
      root,
      count: uneven ? 0 : count,
      inputCounts,
      outputCounts,
    };
    const segments = new Segments(algorithm, layout, segmentLength);
    const schedule = (segment) => {
      const { steps, scratch } = segments.schedule(segment);
      checked += steps.length;
      return { steps: tamper?.(steps, rank) ?? steps, scratch };
    };
    return { length: segments.length, segmentLength, schedule };
  }
  check({ collective, size, root, countOf, inPlace, order: order ?? algorithm.order, segmentsOf });
  return checked;
}

// Each algorithm at least once. The rest of those with a million messages would take minutes.
const SPOT_CHECKS = CASES.filter(
  ([name, collective]) =>
    ['binomial', 'chain', 'dissemination'].includes(name) || /^(allReduce|reduce)$/.test(collective),
);

export function largeWorldTests(size, root) {
  test.each([...SPOT_CHECKS, ['bruck', 'allGather']])(`%s %s is right on ${size} ranks`, (name, collective) => {
    const count = collective === 'barrier' ? 0 : hasBlocks(collective) || name === 'direct' ? 1 : 7;
    expect(verify(name, collective, size, { count, root })).toBeGreaterThan(size - 1);
  });
}
