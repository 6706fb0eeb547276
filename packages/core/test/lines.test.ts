// How ranks share one of the launcher's streams.
import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Lines } from '../dist/features/launch/node/lines.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** A step is a rank and its text, or milliseconds to wait. */
function shown(steps, { isTagged = false, ends = [], ...stream } = {}) {
  let text = '';
  const lines = new Lines({ ...stream, write: (bytes) => (text += Buffer.from(bytes)) }, isTagged);
  for (const step of steps) {
    if (typeof step === 'number') vi.advanceTimersByTime(step);
    else lines.add(step[0], Buffer.from(step[1]));
  }
  for (const rank of ends) lines.end(rank);
  return text;
}

test("however writes interleave, each rank's lines come out whole and in order", () => {
  const write = fc.tuple(fc.nat(2), fc.string({ unit: fc.constantFrom('a', 'b', '\n'), maxLength: 6 }));
  const linesOf = (text) => text.match(/[^\n]*\n|[^\n]+/g)?.map((line) => line.replace('\n', '')) ?? [];
  const property = fc.property(
    fc.array(write, { maxLength: 30 }),
    fc.shuffledSubarray([0, 1, 2], { minLength: 3 }),
    (writes, ends) => {
      const all = linesOf(shown(writes, { isTagged: true, ends }));
      for (const rank of ends) {
        const written = writes.flatMap(([from, text]) => (from === rank ? text : [])).join('');
        expect(all.filter((line) => line.startsWith(`[${rank}] `)).map((line) => line.slice(4))).toEqual(
          linesOf(written),
        );
      }
    },
  );
  fc.assert(property, { seed: 4, numRuns: 500 });
});

// prettier-ignore
test.each([
  ['a line waits for one that is unfinished', [[0, 'a'], [1, 'b\n'], 4000, [0, 'c\n']], {}, 'ac\nb\n'],
  ['but not for ever', [[0, 'a'], [1, 'b\n'], 5000], {}, 'a\nb\n'],
  ['unless the reader is what holds it up', [[0, 'a'], [1, 'b\n'], 60_000], { writableNeedDrain: true }, 'a'],
  ['on a terminal it waits only a moment', [[0, 'Name? '], [1, 'b\n'], 100], { isTTY: true }, 'Name? \nb\n'],
  ['as it does behind a progress bar', [[0, '\r1%'], [1, 'b\n'], 100, [0, '\r2%']], {}, '\r1%\nb\n\r2%'],
  ['two bars share a line', [[0, '\r1%'], [1, '\r2%'], 100], {}, '\r1%\r\r2%'],
  ['a bar keeps its tag', [[0, '1%\r'], [0, '2%\r'], [0, '\n']], { isTagged: true }, '[0] 1%\r[0] 2%\r\n'],
])('%s', (_, steps, options, text) => expect(shown(steps, options)).toBe(text));
