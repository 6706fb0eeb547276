import { COLLECTIVES, DTYPES, opsOf } from '@tutti/conformance/internal';
import fc from 'fast-check';
import { describe, expect } from 'vitest';
import { FULL, TRANSPORTS } from '../transports.js';
import { testWith } from '../harness/needs.js';

const step = fc
  .record({
    on: fc.nat(2),
    collective: fc.constantFrom(...Object.keys(COLLECTIVES)),
    dtype: fc.constantFrom(...DTYPES),
    op: fc.nat(7),
    count: fc.oneof(fc.nat(20), fc.nat(3000), fc.nat(60_000)),
    uneven: fc.boolean(),
    buffers: fc.constantFrom('plain', 'alloc', 'mixed'),
    place: fc.constantFrom('in', 'out', 'fresh'),
    algorithm: fc.constantFrom(undefined, undefined, 'direct'),
    offset: fc.nat(9),
    root: fc.nat(9),
    salt: fc.nat(),
  })
  .map((spec) => {
    const ops = [...opsOf(spec.dtype), 'preMulSum'].filter((op) => op !== 'avg' || !/scan/i.test(spec.collective));
    return { ...spec, op: ops[spec.op % ops.length] };
  });

describe.each(TRANSPORTS)('$name', (transport) => {
  testWith(...transport.needs).each(FULL ? [2, 3, 6] : transport.name.startsWith('wasm-cpu') ? [2, 6] : [3])(
    'random programs with random delays on %i ranks',
    async (ranks) => {
      const programs = fc.sample(fc.array(step, { minLength: 5, maxLength: 25 }), { seed: 2026 + ranks, numRuns: 20 });
      const finished = await transport.run(new URL('../jobs/program.js', import.meta.url), ranks, programs);
      expect(finished).toEqual(Array(ranks).fill(20));
    },
  );
});
