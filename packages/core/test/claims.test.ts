import fc from 'fast-check';
import { expect, test } from 'vitest';
import { anyClaimed, checkFree, claim, release } from '../dist/data/claims.js';

test('a range is busy exactly when a plain scan of the claims says so', () => {
  const buffer = new ArrayBuffer(6000);
  const owner = { parent: undefined, describe: () => 'test' };
  const action = fc.record({
    start: fc.nat(1000),
    length: fc.oneof(fc.nat(20), fc.nat(5000)),
    writes: fc.boolean(),
    drop: fc.option(fc.nat(), { freq: 2 }),
  });
  const property = fc.property(
    fc.array(action, { maxLength: 80, size: 'max' }),
    fc.integer({ min: 50, max: 64 }),
    (actions, others) => {
      const held = [];
      // The first 64 claims are scanned and the rest are indexed, so these leave room for a few of each.
      const elsewhere = Array.from({ length: others }, () => claim(owner, new Uint8Array(9), true, undefined));
      for (const { start, length, writes, drop } of actions) {
        const view = new Uint8Array(buffer, start, length);
        const busy = held.some(
          (one) => (writes || one.writes) && Math.max(start, one.start) < Math.min(start + length, one.end),
        );
        const attempt = expect(() => checkFree('test', view, writes));
        if (busy) attempt.toThrow(/ERR_BUFFER_BUSY/);
        else attempt.not.toThrow();
        if (!busy) held.push({ start, end: start + length, writes, claims: undefined });
        if (!busy) held.at(-1).claims = claim(owner, view, writes, undefined);
        if (drop !== null && held.length > 0) release(held.splice(drop % held.length, 1)[0].claims);
      }
      for (const claims of [...held.map((one) => one.claims), ...elsewhere]) release(claims);
      expect(anyClaimed()).toBe(false);
    },
  );
  fc.assert(property, { seed: 3, numRuns: 100 });
});
