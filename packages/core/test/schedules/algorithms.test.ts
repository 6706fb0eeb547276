import { describe, expect, test } from 'vitest';
import { COLLECTIVES } from '../../dist/runtime/calls/collectives.js';
import { ALGORITHMS } from '../../dist/schedules/algorithms/index.js';
import { Segments } from '../../dist/schedules/segments.js';
import { check } from './checker.js';

const CASES = [...ALGORITHMS.values()].flatMap((algorithm) =>
  Object.keys(algorithm.builds).map((collective) => [algorithm.name, collective]),
);
const hasBlocks = (name) => COLLECTIVES[name].splitsInput || COLLECTIVES[name].joinsOutput;

/** Returns how many steps were checked. `tamper` may change a rank's steps first. */
function verify(
  name,
  collective,
  size,
  { count, root = 0, window = 1e9, inPlace = false, uneven = false, order, tamper },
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
    const segments = new Segments(algorithm, layout, window);
    const schedule = (segment) => {
      const { steps, scratch } = segments.schedule(segment);
      checked += steps.length;
      return { steps: tamper?.(steps, rank) ?? steps, scratch };
    };
    return { length: segments.length, window, schedule };
  }
  check({ collective, size, root, countOf, inPlace, order: order ?? algorithm.order, segmentsOf });
  return checked;
}

describe.each(CASES)('%s %s', (name, collective) => {
  const blocks = hasBlocks(collective);
  const countFor = (size) => (collective === 'barrier' ? 0 : blocks ? 2 : name === 'direct' ? 3 : size + 3);

  test('is right on 1 to 64 ranks', () => {
    for (let size = 1; size <= 64; size++) {
      const count = countFor(size);
      const steps = verify(name, collective, size, { count, root: size - 1 });
      expect(steps > 0 || size === 1).toBe(true);
      // In place, allToAll reads a copy of its input.
      verify(name, collective, size, {
        count: Math.min(count, 1 + (size % 5)),
        root: size >> 1,
        inPlace: collective !== 'allToAll',
        window: 2,
      });
      if (blocks && (collective !== 'allToAll' || ALGORITHMS.get(name).pairwise)) {
        verify(name, collective, size, {
          count: 3,
          uneven: true,
          window: 2,
          inPlace: collective !== 'allToAll' && size % 2 === 0,
        });
      }
    }
  });

  test('is right from every root of a small world', () => {
    for (let size = 2; size <= 9; size++) {
      for (let root = 0; root < size; root++)
        expect(verify(name, collective, size, { count: countFor(size), root })).toBeGreaterThan(0);
    }
  });
});

// Each algorithm at least once. The rest of those with a million messages would take minutes.
const SPOT_CHECKS = CASES.filter(
  ([name, collective]) =>
    ['binomial', 'chain', 'dissemination'].includes(name) || /^(allReduce|reduce)$/.test(collective),
);

test.each([...SPOT_CHECKS, ['bruck', 'allGather']])('%s %s is right on 1,000 ranks', (name, collective) => {
  const count = collective === 'barrier' ? 0 : hasBlocks(collective) || name === 'direct' ? 1 : 7;
  expect(verify(name, collective, 1000, { count, root: 617 })).toBeGreaterThan(999);
});

describe('the checker rejects', () => {
  const onRank = (broken, change) => (steps, rank) => (rank === broken ? change(steps) : steps);
  const first = (kind, change) => (steps) => {
    const at = steps.findIndex((step) => step.kind === kind);
    return steps.toSpliced(at, 1, ...change(steps[at]));
  };
  const waitAfterEach = (steps) => steps.flatMap((step) => [step, { kind: 'wait' }]);

  test.each([
    ['a lost send', onRank(1, (steps) => steps.slice(0, -1)), /deadlock/],
    ['receives that all come first and wait', waitAfterEach, /deadlock/],
    [
      'a message of the wrong length',
      onRank(
        2,
        first('send', (step) => [{ ...step, span: { ...step.span, count: 1 } }]),
      ),
      /another length/,
    ],
    [
      'the wrong slice',
      onRank(
        0,
        first('send', (step) => [{ ...step, span: { ...step.span, offset: 0 } }]),
      ),
      /different elements/,
    ],
    [
      'a fold before its data has come',
      onRank(
        1,
        first('wait', () => []),
      ),
      /transfer is using/,
    ],
    [
      'a contribution left out',
      onRank(
        3,
        first('fold', (step) => [{ ...step, sources: step.sources.slice(0, -1) }]),
      ),
      /wrong contributions/,
    ],
    [
      'a contribution counted twice',
      onRank(
        3,
        first('fold', (step) => [{ ...step, sources: [...step.sources, step.sources[0]] }]),
      ),
      /twice/,
    ],
    [
      'a fold out of rank order',
      onRank(
        0,
        first('fold', (step) => [{ ...step, sources: step.sources.toReversed() }]),
      ),
      /rank order/,
    ],
    [
      'an average that is never divided',
      onRank(
        0,
        first('fold', (step) => [{ ...step, mode: 'partial' }]),
      ),
      /not a finished/,
    ],
  ])('%s', (_, tamper, complaint) => {
    expect(() => verify('rs-ag', 'allReduce', 4, { count: 8, tamper })).toThrow(complaint);
  });

  test('false claims of order and of single rounding', () => {
    expect(() => verify('ring', 'allReduce', 4, { count: 8, order: 'chained' })).toThrow(/rank order/);
    expect(() => verify('chain', 'scan', 4, { count: 8, order: 'onePass' })).toThrow(/more than once/);
  });

  test('a receive that is grouped with the send that it depends on', () => {
    const tamper = onRank(1, (steps) => steps.toSpliced(-2, 1));
    expect(() => verify('chain', 'reduce', 3, { count: 2, root: 1, tamper })).toThrow(/NCCL's rule.*ranks 1,2/);
  });

  test('a barrier with a round missing', () => {
    expect(() => verify('dissemination', 'barrier', 5, { count: 0, tamper: (steps) => steps.slice(0, -3) })).toThrow(
      /early/,
    );
  });
});
