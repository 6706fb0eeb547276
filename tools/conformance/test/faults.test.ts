import { launch, launchSettled } from '@tutti/core';
import { describe, expect, test } from 'vitest';
import { testWith } from '../harness/needs.js';
import { script, tutti } from '../harness/processes.js';
import { OVER_TCP } from '../jobs/transport.js';
import { BETWEEN, FULL, LAUNCHED, withVariables } from '../transports.js';

const FAULTS = new URL('../jobs/faults.js', import.meta.url);

describe.each(FULL ? LAUNCHED : LAUNCHED.slice(0, 4))('$name', ({ options, env, needs }) => {
  const test = testWith(...needs);
  // These are slow over UCX's TCP, and run the same code as over its shared memory.
  const broadly = test.skipIf(!FULL && env.UCX_TLS === 'tcp');
  const settle = async (ranks, ...data) =>
    (await withVariables(env, () => launchSettled(FAULTS, { ...options, ranks, data }))).map(
      (one) => one.value ?? one.reason,
    );
  const run = (ranks, body) =>
    tutti(['run', '-n', ranks, '--mode', options.mode, '--backend', options.backend, script(body)], env).done;
  const manners = [false, true];

  test.each(
    manners.flatMap((blocking) => [
      [0, blocking],
      [2, blocking],
    ]),
  )(
    'when rank %i dies with two handles pending, the rest know within a second and shrink (waitSync: %s)',
    async (victim, blocking) => {
      const outcomes = await settle(4, 'dies', { victim, blocking });
      const parentRanks = [0, 1, 2, 3].filter((rank) => rank !== victim);
      expect(outcomes.splice(victim, 1)[0]).toMatchObject({ code: 'ERR_PEER_LOST', ranks: [victim] });
      for (const outcome of outcomes) {
        expect(outcome).toMatchObject({ code: 'ERR_PEER_LOST', ranks: [victim], parentRanks, sum: 6 - victim });
        expect(outcome.ms).toBeLessThan(1000);
      }
    },
  );

  broadly('a death reaches all of a large world, in which most ranks have no connection to the victim', async () => {
    const outcomes = (await settle(20, 'dies', { victim: 7 })).toSpliced(7, 1);
    expect(outcomes.map(({ code, ranks, sum }) => [code, ranks, sum])).toEqual(
      Array(19).fill(['ERR_PEER_LOST', [7], 183]),
    );
  });

  test.each(manners)(
    'access to a window whose rank has died fails within a second (waitSync: %s)',
    async (blocking) => {
      const [first, , last] = await settle(3, 'diesWithWindow', blocking);
      for (const outcome of [first, last]) {
        expect(outcome).toMatchObject({ code: 'ERR_PEER_LOST', ranks: [1], counted: 2 });
        expect(outcome.ms).toBeLessThan(1000);
      }
    },
  );

  test('of 10,000 calls to a service whose rank dies, each gets its own answer or the loss', async () => {
    const [first, , last] = await settle(3, 'diesInService');
    expect([first, last]).toEqual(Array(2).fill({ wrong: 0, hasLoss: true, repeats: 0 }));
  });

  test('shrink gets through a second loss', async () => {
    expect((await settle(5, 'diesInShrink')).slice(2)).toEqual(Array(3).fill([2, 3, 4]));
  });

  test('one survivor is a majority when the rest are known to have exited', async () => {
    expect((await settle(3, 'allButOneDie'))[1]).toBe(5);
  });

  test('a hung rank is named by the timeout, left out by the majority, and refused when it wakes', async () => {
    const outcomes = await settle(3, 'hangs');
    expect(outcomes.map(({ outcome }) => outcome)).toEqual([[0, 2], 'ERR_NO_QUORUM', [0, 2]]);
    expect(outcomes[0]).toMatchObject({
      ranks: [1],
      message: expect.stringMatching(/rank 1: no answer.*last called collective 1, barrier/),
    });
  });

  test.runIf(options.mode === 'processes')(
    'so is one that uses only waitSync, and wakes once the others have ended',
    async () => {
      expect(await settle(3, 'hangsAndBlocks')).toEqual([[0, 2], 'ERR_NO_QUORUM', [0, 2]]);
    },
  );

  test('silence is not an exit: half of a world is no majority', async () => {
    expect((await settle(2, 'hangs')).map(({ outcome }) => outcome)).toEqual(['ERR_NO_QUORUM', 'ERR_NO_QUORUM']);
  });

  broadly('a rank in a long synchronous loop is slow, not lost', async () => {
    // Over a network, for longer than it takes to notice a cut cable.
    expect(
      await settle(2, 'isBusy', options.mode === 'threads' || (env !== OVER_TCP && !FULL) ? 2500 : 14_000),
    ).toEqual([2, 2]);
  });

  test.each(manners)(
    'a rank that waits two seconds uses under a twentieth of a core (waitSync: %s)',
    async (blocking) => {
      expect((await settle(2, 'isLate', blocking))[0]).toBeLessThan(0.05);
    },
  );

  broadly('more ranks than cores do not collapse', async () => {
    expect(await settle(4, 'crowded')).toEqual(Array(4).fill(20_000));
  });

  test('launch ends the job at the first failure, and blames the rank that threw', async () => {
    const error = await withVariables(env, () => launch(FAULTS, { ...options, ranks: 3, data: ['throws'] })).catch(
      (thrown) => thrown,
    );
    expect(error).toMatchObject({
      code: 'ERR_ABORTED',
      ranks: [1],
      cause: { name: 'RangeError', message: 'boom', code: 'E_MINE' },
    });
    expect(error.cause.stack).toMatch(/faults\.js/);
  });

  test.each(['await comm.close(); process.exit(0)', 'process.exit(0)', ''])(
    'a rank that is first to finish may go at once: %j',
    async (ending) => {
      const { status, stdout, stderr } = await run(
        3,
        `
      const comm = await tutti.init();
      const data = new Int32Array(3e6).fill(comm.rank + 1);
      const handle = comm.reduce(data, { root: 0, algorithm: 'chain' });
      await handle;
      if (comm.rank === 0) console.log(data[0], data.at(-1), comm.error, await sleep(200), comm.error);
      ${ending}`,
      );
      expect({ status, stdout, stderr }).toEqual({
        status: 0,
        stdout: '6 6 undefined undefined undefined\n',
        stderr: '',
      });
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

test.each([2, 3])(
  'on %i threads, a long allreduce finishes while all of them sit in synchronous loops',
  async (ranks) => {
    expect(await launch(FAULTS, { ranks, mode: 'threads', backend: 'wasm-cpu', data: ['overlaps'] })).toEqual(
      Array(ranks).fill(true),
    );
  },
);

test('seven of eight ranks over TCP go on as one world without a silent rank', async () => {
  const outcomes = await withVariables(OVER_TCP, () =>
    launch(FAULTS, { ranks: 8, mode: 'processes', backend: 'wasm-cpu', data: ['isSilent'] }),
  );
  expect(outcomes.toSpliced(3, 1)).toEqual(Array(7).fill([0, 1, 2, 4, 5, 6, 7]));
});

describe.each([...LAUNCHED, ...BETWEEN].filter(({ options }) => options.mode === 'processes'))(
  '$name',
  ({ options, env, needs }) => {
    testWith(...needs).each(['send', 'recv', 'put', 'get'])(
      'a peer that dies during a long %s is lost, and no crash',
      async (kind) => {
        const data = ['diesInTransfer', kind];
        const [survivor] = await withVariables(env, () => launchSettled(FAULTS, { ...options, ranks: 2, data }));
        expect(survivor.value ?? survivor.reason).toEqual({ code: 'ERR_PEER_LOST', isPrompt: true, size: 1 });
      },
    );
  },
);
