import { COLLECTIVES, DTYPES, opsOf } from '@tutti/conformance/internal';
import fc from 'fast-check';
import { expect } from 'vitest';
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

export function programTest(transport, ranks) {
  testWith(...transport.needs)(`${transport.name}: random programs with random delays on ${ranks} ranks`, async () => {
    const programs = fc.sample(fc.array(step, { minLength: 5, maxLength: 25 }), { seed: 2026 + ranks, numRuns: 20 });
    const finished = await transport.run(new URL('../jobs/program.js', import.meta.url), ranks, programs);
    expect(finished).toEqual(Array(ranks).fill(20));
  });
}
