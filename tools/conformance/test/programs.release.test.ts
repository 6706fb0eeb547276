import { OLDEST_UCX, TCP, UCX_ONE_THREAD, UCX_TCP } from '../transports.js';
import { programTest } from './programs.shared.js';

for (const ranks of [2, 6]) programTest(TCP, ranks);
for (const transport of [UCX_TCP, UCX_ONE_THREAD, OLDEST_UCX]) programTest(transport, 3);
