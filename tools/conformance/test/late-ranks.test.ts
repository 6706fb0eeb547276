// Ranks that hang, or are only slow. These tests mostly wait, so they run at once.
import { describe, expect, test } from 'vitest';
import { testWith } from '../harness/needs.js';
import { script, tutti } from '../harness/processes.js';
import { HOST_HEAP, TCP, THREADS, UCX_TCP } from '../transports.js';

const FAULTS = new URL('../jobs/faults.js', import.meta.url);

// Over a network, the rank is away for longer than it takes to notice a cut cable.
describe.concurrent.each([
  { transport: TCP, ms: 14_000 },
  { transport: THREADS, ms: 2500 },
  { transport: HOST_HEAP, ms: 2500 },
  { transport: UCX_TCP, ms: 2500 },
])('$transport.name', ({ transport, ms }) => {
  testWith(...transport.needs)('a rank that blocks its thread for long is slow, not lost', async () => {
    expect(await transport.settleApart(FAULTS, 2, ['isBusy', ms])).toEqual([2, 2]);
  });
});

describe.concurrent.each([THREADS, TCP, HOST_HEAP, UCX_TCP])('$name', (transport) => {
  const { options, env, needs } = transport;
  const test = testWith(...needs);
  const settle = (ranks, ...data) => transport.settleApart(FAULTS, ranks, data);
  const run = (ranks, body) =>
    tutti(['run', '-n', ranks, '--mode', options.mode, '--backend', options.backend, script(body)], env).done;

  test('a hung rank is named by the timeout, left out by the majority, and refused when it wakes', async () => {
    const outcomes = await settle(3, 'hangs');
    expect(outcomes.map(({ outcome }) => outcome)).toEqual([[0, 2], 'ERR_NO_QUORUM', [0, 2]]);
    expect(outcomes[0]).toMatchObject({
      ranks: [1],
      message: expect.stringMatching(/rank 1: no answer.*last called collective 1, barrier/),
    });
  });

  if (options.mode === 'processes')
    test('so is one that uses only waitSync, and wakes once the others have ended', async () => {
      expect(await settle(3, 'hangsAndBlocks')).toEqual([[0, 2], 'ERR_NO_QUORUM', [0, 2]]);
    });

  test('silence is not an exit: half of a world is no majority', async () => {
    expect((await settle(2, 'hangs')).map(({ outcome }) => outcome)).toEqual(['ERR_NO_QUORUM', 'ERR_NO_QUORUM']);
  });

  test.each([false, true])(
    'a rank that waits two seconds uses under a twentieth of a core (waitSync: %s)',
    async (blocking) => {
      expect((await settle(2, 'isLate', blocking))[0]).toBeLessThan(0.05);
    },
  );

  test('a pending operation keeps its rank alive, and a rank that left too soon is named', async () => {
    const { stdout } = await run(
      2,
      `
      const comm = await tutti.init();
      if (comm.rank === 1) await sleep(500);
      comm.allReduce(1).then((sum) => {
        if (comm.rank === 0) comm.barrier().catch((error) => console.log(sum, error.message));
      });`,
    );
    expect(stdout).toMatch(/^2 ERR_PEER_LOST: rank 1 left without calling collective 2, barrier\(\)/);
  });

  test('a failure that no handle observed is one unhandled rejection', async () => {
    const { stdout } = await run(
      2,
      `
      process.on('unhandledRejection', (error) => console.log(error.code));
      const comm = await tutti.init();
      for (let i = 0; i < 3; i++) comm.allReduce(new Float32Array(1 + comm.rank));
      await sleep(300);
      comm.barrier();
      await sleep(50);`,
    );
    expect(stdout).toBe('ERR_MISMATCH\nERR_MISMATCH\n');
  });

  test('a stall warns once, naming who is awaited', async () => {
    const { status, stderr } = await run(
      2,
      `
      const comm = await tutti.init({ timeoutMs: 2000 });
      await comm.barrier();
      if (comm.rank === 1) await sleep(1400);
      await comm.barrier();`,
    );
    expect([status, stderr.match(/TuttiWarning.*\n.*/g)]).toEqual([
      0,
      [expect.stringMatching(/collective 2, barrier\(\), for rank 1.\n {2}rank 1: in no call/)],
    ]);
  });
});

test.concurrent('seven of eight ranks over TCP go on as one world without a silent rank', async () => {
  const outcomes = await TCP.settleApart(FAULTS, 8, ['isSilent']);
  expect(outcomes.toSpliced(3, 1)).toEqual(Array(7).fill([0, 1, 2, 4, 5, 6, 7]));
});
