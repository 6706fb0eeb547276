import { SCENARIO_NAMES } from '@tutti/conformance/suite';
import { beforeAll, describe, expect } from 'vitest';
import { TRANSPORTS } from '../transports.js';
import { testWith } from '../harness/needs.js';

const SUITE = new URL('../../../packages/conformance/dist/suite/index.js', import.meta.url);
const ALL = SCENARIO_NAMES;
/** Past 16 ranks, agreement is routed, connections are lazy and the selection changes. */
const IN_A_LARGE_WORLD = ALL.filter((name) =>
  /^(empty|variable|allGatherV|any source|a ring of sendRecv|short sends finish|numbers, messages|a message outlasts|split|shrink|ranks that dis|abort|a timeout names|win.all|an array is laid|short batches|one rank wins|a custom op that throws|a custom op, buckets|a device reduces)/.test(
    name,
  ),
);

describe.each(TRANSPORTS.filter(({ sizes }) => sizes.length > 0))('$name', (transport) => {
  const test = testWith(...transport.needs);
  describe.each(transport.sizes)('%i ranks', (ranks) => {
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
