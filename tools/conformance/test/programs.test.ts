import { HOST_HEAP, ONE_THREAD, TCP, THREADS, UCX_NO_HEAP } from '../transports.js';
import { programTest } from './programs.shared.js';

for (const transport of [THREADS, ONE_THREAD]) for (const ranks of [2, 6]) programTest(transport, ranks);
for (const transport of [TCP, HOST_HEAP, UCX_NO_HEAP]) programTest(transport, 3);
