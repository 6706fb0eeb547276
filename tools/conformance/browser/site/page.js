// What the tests use from inside the page.
import { tour } from '@tutti/conformance/internal';
import { runSuite } from '@tutti/conformance/suite';
import * as tutti from '@tutti/core';
import { POOL_SCENARIOS } from '../../jobs/pool-scenarios.js';

Object.assign(globalThis, {
  tutti,
  runSuite,
  tour,
  POOL_SCENARIOS,
  workers: {
    suite: () => new Worker(new URL('./suite-worker.js', import.meta.url), { type: 'module' }),
    jobs: () => new Worker(new URL('./jobs-worker.js', import.meta.url), { type: 'module' }),
    pool: () => new Worker(new URL('./pool-worker.js', import.meta.url), { type: 'module' }),
    poolTraffic: () => new Worker(new URL('./pool-traffic-worker.js', import.meta.url), { type: 'module' }),
    own: () => new Worker(new URL('./own-worker.js', import.meta.url), { type: 'module' }),
  },
  moduleOf: (source) => URL.createObjectURL(new Blob([source], { type: 'text/javascript' })),
  describeError: ({ name, code, ranks, message, cause }) => ({ name, code, ranks, message, cause: cause?.message }),
});
