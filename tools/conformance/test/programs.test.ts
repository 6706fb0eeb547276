import { HOST_HEAP, ONE_THREAD, TCP, THREADS, UCX_NO_HEAP, UCX_ONE_THREAD, UCX_TCP } from '../transports.js';
import { programTest } from './programs.shared.js';

for (const transport of [THREADS, TCP, ONE_THREAD]) for (const ranks of [2, 6]) programTest(transport, ranks);
for (const transport of [HOST_HEAP, UCX_TCP, UCX_NO_HEAP, UCX_ONE_THREAD]) programTest(transport, 3);
