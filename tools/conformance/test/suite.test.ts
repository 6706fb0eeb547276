import { beforeAll, describe, expect, test } from 'vitest';
import { SCENARIOS } from '../suite/index.js';
import { LAUNCHED, TRANSPORTS } from '../transports.js';

const SUITE = new URL('../suite/index.js', import.meta.url);
const ALL = Object.keys(SCENARIOS);
/** Past 16 ranks, agreement is routed, connections are lazy and the selection changes. */
const IN_A_LARGE_WORLD = ALL.filter((name) =>
  /^(empty|variable|allGatherV|any source|a message outlasts|split|shrink|ranks that dis|abort|a timeout names)/.test(
    name,
  ),
);

describe.each(TRANSPORTS)('$name', (transport) => {
  const sizes = LAUNCHED.includes(transport) ? [1, 2, 3, 4, 5, 8, 9, 19] : [1, 3];

  describe.each(sizes)('%i ranks', (ranks) => {
    const names = ranks > 16 ? IN_A_LARGE_WORLD : ALL;
    let complaints;
    beforeAll(async () => {
      complaints = await transport.run(SUITE, ranks, names);
    }, 400_000);

    test.each(names)('%s', (name) => {
      expect(
        complaints
          .map((ofRank) => ofRank[name] ?? '')
          .filter(Boolean)
          .join('\n'),
      ).toBe('');
    });
  });
});
