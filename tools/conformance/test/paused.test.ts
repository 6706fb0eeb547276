import { expect, test } from 'vitest';
import { requires } from '../harness/needs.js';
import { NAMES } from '../jobs/paused.js';
import { HOST_HEAP, LAUNCHED, THREADS } from '../transports.js';
import { pauseTests } from './losses.shared.js';

const JOB = new URL('../jobs/paused.js', import.meta.url);
const onLinux = test.runIf(process.platform === 'linux');
const RIGHT = { results: ['rejected', 'rejected', 'rejected'], changed: 0, wrongLater: 0 };
const rightFor = (names) => Object.fromEntries(names.map((name) => [name, RIGHT]));

onLinux('a process that is paused while it writes a shared heap changes nothing once a peer has failed', async () => {
  requires(...HOST_HEAP.needs);
  const [report] = await HOST_HEAP.run(JOB, 3, {});
  expect(report).toEqual(rightFor(NAMES));
});

test('a thread that is writing a shared heap has stopped by the time that a peer has failed', async () => {
  const names = ['allReduce', 'allToAll', 'put, and the memory is allocated again'];
  const [report] = await THREADS.run(JOB, 3, { names });
  expect(report).toEqual(rightFor(names));
});

pauseTests(LAUNCHED.filter(({ options }) => options.mode === 'processes'));
