// The scenarios that `npm test` leaves out of each world, and the other worlds of UCX.
import { OLDEST_UCX, UCX_COMBINED } from '../transports.js';
import { ALL, suiteTests, without, WITHOUT_SWEEPS, WORLDS } from './suite.shared.js';

for (const [transport, ranks, everyday, all] of WORLDS) suiteTests(transport, ranks, without(all, everyday));
suiteTests(OLDEST_UCX, 2, ALL);
for (const transport of UCX_COMBINED) suiteTests(transport, 2, WITHOUT_SWEEPS);
