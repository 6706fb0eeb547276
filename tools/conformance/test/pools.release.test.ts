import { describe } from 'vitest';
import { HOST_HEAP, OLDEST_UCX, THREADS, UCX_TCP } from '../transports.js';
import { callTests, lifeTests, slowRestartTests } from './pool-tests.js';

describe.each([HOST_HEAP, UCX_TCP, OLDEST_UCX])('a pool on $name', callTests);
describe('the life of a pool of processes', () => lifeTests(HOST_HEAP));
describe.each([THREADS, HOST_HEAP])('slow restarts on $name', slowRestartTests);
