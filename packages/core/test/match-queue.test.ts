import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ANY, MatchQueue } from '../dist/messages/match-queue.js';

test.each([true, false])('a search finds what a plain scan does (the items have the wildcards: %s)', (itemsAreWild) => {
  const address = (wild) =>
    fc.record({
      from: fc.integer({ min: wild ? ANY : 0, max: 2 }),
      tag: fc.constantFrom(...(wild ? [ANY] : []), 0, 1, 2 ** 31 - 1),
    });
  const action = fc.record({
    add: fc.array(address(itemsAreWild), { maxLength: 8 }),
    find: address(!itemsAreWild),
    drop: fc.option(fc.nat()),
  });
  const property = fc.property(fc.array(action, { maxLength: 120, size: 'max' }), (actions) => {
    const [queue, plain] = [new MatchQueue(itemsAreWild), []];
    const remove = (at) => queue.remove(plain.splice(at, 1)[0]);
    for (const { add, find, drop } of actions) {
      for (const one of add) queue.add((plain[plain.length] = { ...one, position: 0 }));
      const at = plain.findIndex((item) =>
        ['from', 'tag'].every((key) => item[key] === find[key] || item[key] === ANY || find[key] === ANY),
      );
      expect(queue.find(find.from, find.tag)).toBe(plain[at]);
      if (at >= 0) remove(at);
      if (drop % 3 === 1 && plain.length > 0) remove(drop % plain.length);
      expect([queue.size, queue.all()]).toEqual([plain.length, plain]);
    }
  });
  fc.assert(property, { seed: 5, numRuns: 60 });
});
