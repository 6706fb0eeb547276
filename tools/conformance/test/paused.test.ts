import { expect, test } from 'vitest';
import { requires } from '../harness/needs.js';
import { NAMES } from '../jobs/paused.js';
import { LAUNCHED } from '../transports.js';

const JOB = new URL('../jobs/paused.js', import.meta.url);
const PROCESSES = LAUNCHED.filter(({ options }) => options.mode === 'processes');
const onLinux = test.runIf(process.platform === 'linux');
const RIGHT = { results: ['rejected', 'rejected', 'rejected'], changed: 0, wrongLater: 0 };
const rightFor = (names) => Object.fromEntries(names.map((name) => [name, RIGHT]));

onLinux('a process that is paused while it writes a shared heap changes nothing once a peer has failed', async () => {
  const heap = PROCESSES.find(({ name }) => name === 'processes on a shared heap');
  requires(...heap.needs);
  const [report] = await heap.run(JOB, 3, {});
  expect(report).toEqual(rightFor(NAMES));
});

test('a thread that is writing a shared heap has stopped by the time that a peer has failed', async () => {
  const names = ['allReduce', 'allToAll', 'put, and the memory is allocated again'];
  const [report] = await LAUNCHED.find(({ options }) => options.mode === 'threads').run(JOB, 3, { names });
  expect(report).toEqual(rightFor(names));
});

onLinux.each(PROCESSES)('$name: a paused rank that resumes leaves the arrays of settled calls alone', async (world) => {
  requires(...world.needs);
  expect(await world.run(JOB, 3, { isAnywhere: true })).toEqual(Array(3).fill({ error: 'ERR_TIMEOUT', changed: 0 }));
});
