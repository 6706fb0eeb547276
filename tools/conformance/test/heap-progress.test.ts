import { describe, expect, test } from 'vitest';
import { requires } from '../harness/needs.js';
import { HOST_HEAP, THREADS } from '../transports.js';

const JOB = new URL('../jobs/heap-progress.js', import.meta.url);

async function passes(world, names) {
  requires(...world.needs);
  expect(await world.run(JOB, 3, names)).toEqual(Array(3).fill('passed'));
}

describe.each([THREADS, HOST_HEAP])('$name', (world) => {
  test('queued collectives and buckets finish while every rank sits in a synchronous loop', () =>
    passes(world, ['capability', 'queuedCollectives', 'bucketed', 'plainAmongAllocated', 'mismatchBehindOthers']));

  test('long messages arrive, and their sends settle, while their receivers sit in synchronous loops', () =>
    passes(world, ['longMessages', 'sendsSettle', 'cancelledReceive']));

  test('of the operations that start in a row, only the first waits for a late peer', () =>
    passes(world, ['startsWithoutWaiting']));

  test('a loop on `done` ends for every kind of handle, and at a timeout', () => passes(world, ['pollsEveryKind']));

  test('a loop on `done` ends when a peer dies', async () => {
    requires(...world.needs);
    const outcomes = await world.settle(JOB, 3, ['pollsPastDeath']);
    expect(outcomes.slice(0, 2)).toEqual(['survived', 'survived']);
  });
});

test('a progress thread that is paused while it writes changes nothing once a peer has failed', () =>
  passes(HOST_HEAP, ['pausedProgressThread']));
