import { describe, expect, test } from 'vitest';
import { ALGORITHMS } from '../../dist/schedules/algorithms/index.js';
import { CASES, hasBlocks, largeWorldTests, verify } from './algorithms.shared.js';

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
        segmentLength: 2,
      });
      if (blocks && (collective !== 'allToAll' || ALGORITHMS.get(name).pairwise)) {
        verify(name, collective, size, {
          count: 3,
          uneven: true,
          segmentLength: 2,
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

largeWorldTests(300, 185);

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
