import { describe } from 'vitest';
import { lacks } from '@tutti/toolchain';
import { onTwoHosts } from '../harness/ssh.js';
import { HOST_HEAP, OLDEST_UCX, THREADS, UCX_TCP } from '../transports.js';
import { callTests, lifeTests, slowRestartTests } from './pool-tests.js';
import { trafficTests } from './pool-traffic.shared.js';

describe.each([HOST_HEAP, UCX_TCP, OLDEST_UCX])('a pool on $name', callTests);
describe('the life of a pool of processes', () => lifeTests(HOST_HEAP));
describe.each([THREADS, HOST_HEAP])('slow restarts on $name', slowRestartTests);

describe.skipIf(lacks('namespaces', 'openssh'))('a pool on two hosts', () => {
  const transport = onTwoHosts();
  lifeTests(transport);
  slowRestartTests(transport);
  describe('under traffic', () => trafficTests(transport.options));
});
