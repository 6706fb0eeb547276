import fc from 'fast-check';
import { expect, test } from 'vitest';
import { COLLECTIVES } from '../../dist/runtime/calls/collectives.js';
import { TYPES } from '../../dist/data/dtypes.js';
import { checkOp } from '../../dist/data/ops/reduction.js';
import { ALGORITHMS } from '../../dist/schedules/algorithms/index.js';
import { Segments, segmentLengthOf } from '../../dist/schedules/segments.js';
import { select } from '../../dist/schedules/selection.js';

const engine = { inlineBytes: 0, sharesHeap: false };
const query = (name, size, dtype, bytes, more) => {
  const collective = COLLECTIVES[name];
  return {
    collective,
    size,
    type: TYPES[dtype],
    op: collective.reduces ? checkOp('', 'sum') : undefined,
    bytes,
    uneven: false,
    reproducible: true,
    engine,
    ...more,
  };
};

test('whatever is selected keeps the promise on bits, in bounded scratch memory', () => {
  const names = Object.keys(COLLECTIVES).filter((name) => COLLECTIVES[name].from !== 'none');
  const property = fc.property(
    fc.constantFrom(...names),
    fc.integer({ min: 1, max: 300 }),
    fc.constantFrom('f32', 'bf16', 'i32'),
    fc.nat(30),
    (name, size, dtype, power) => {
      const { collective, type } = query(name, size, dtype, 0);
      const algorithm = ALGORITHMS.get(
        select('', query(name, size, dtype, 2 ** power * type.bytes), undefined).algorithm,
      );
      if (collective.reduces && dtype !== 'i32')
        expect(dtype === 'f32' ? ['onePass', 'chained'] : ['onePass']).toContain(algorithm.order);
      const layout = { collective, rank: 0, size, root: 0, count: 2 ** power };
      const { scratch } = new Segments(algorithm, layout, segmentLengthOf(algorithm, layout, type.bytes)).schedule(0);
      expect(scratch * type.bytes).toBeLessThanOrEqual(16 * 2 ** 20);
    },
  );
  fc.assert(property, { seed: 11, numRuns: 500 });
});

test.each([
  ['allReduce', 4, 'f32', 2 ** 24, {}, 'rs-ag'],
  ['allReduce', 512, 'f32', 2 ** 16, {}, 'bruck'],
  ['allReduce', 512, 'i32', 2 ** 16, {}, 'halving-doubling'],
  ['allReduce', 512, 'f32', 2 ** 16, { reproducible: false }, 'halving-doubling'],
  ['reduce', 1024, 'f32', 2 ** 15, {}, 'sliced'],
  ['reduce', 1024, 'i32', 2 ** 24, {}, 'binomial'],
  ['scan', 64, 'f32', 2 ** 26, {}, 'chain'],
  ['scan', 64, 'bf16', 2 ** 26, {}, 'sliced'],
  ['allToAll', 512, 'f32', 0, { uneven: true }, 'direct'],
])('%s on %i ranks of %s, %i bytes, %o, is %s', (name, size, dtype, bytes, more, algorithm) => {
  expect(select('', query(name, size, dtype, bytes, more), undefined).algorithm).toBe(algorithm);
});
