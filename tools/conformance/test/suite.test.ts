// The conformance suite. TUTTI_TEST_SIZES runs it on every transport at those sizes instead.
import { LAUNCHED, ONE_THREAD } from '../transports.js';
import { ALL, IN_A_LARGE_WORLD, suiteTests, WORLDS } from './suite.shared.js';

const SIZES = process.env.TUTTI_TEST_SIZES?.split(',').map(Number);

if (SIZES === undefined) {
  for (const [transport, ranks, names] of WORLDS) suiteTests(transport, ranks, names);
} else {
  for (const transport of [...LAUNCHED, ONE_THREAD])
    for (const ranks of SIZES) suiteTests(transport, ranks, ranks > 16 ? IN_A_LARGE_WORLD : ALL);
}
