// Ranks that die or leave. Those that hang or are only slow are in late-ranks.test.ts.
import { describe, expect, test } from 'vitest';
import { testWith } from '../harness/needs.js';
import { script, tutti } from '../harness/processes.js';
import { HOST_HEAP, LAUNCHED, TCP, THREADS, UCX_TCP } from '../transports.js';
import { transferLossTests } from './losses.shared.js';

const FAULTS = new URL('../jobs/faults.js', import.meta.url);

describe.each([THREADS, TCP, HOST_HEAP, UCX_TCP])('$name', (transport) => {
  const { options, env, needs } = transport;
  const test = testWith(...needs);
  const settle = (ranks, ...data) => transport.settle(FAULTS, ranks, data);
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

  test('launch ends the job at the first failure, and blames the rank that threw', async () => {
    const error = await transport.run(FAULTS, 3, ['throws']).catch((thrown) => thrown);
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
});

test.each([2, 3])(
  'on %i threads, a long allreduce finishes while all of them sit in synchronous loops',
  async (ranks) => {
    expect(await THREADS.run(FAULTS, ranks, ['overlaps'])).toEqual(Array(ranks).fill(true));
  },
);

describe.each([THREADS, TCP, HOST_HEAP])('$name', (transport) => {
  testWith(...transport.needs)(
    'a death reaches all of a large world, in which most ranks have no connection to the victim',
    async () => {
      const outcomes = (await transport.settle(FAULTS, 20, ['dies', { victim: 7 }])).toSpliced(7, 1);
      expect(outcomes.map(({ code, ranks, sum }) => [code, ranks, sum])).toEqual(
        Array(19).fill(['ERR_PEER_LOST', [7], 183]),
      );
    },
  );
});

transferLossTests(LAUNCHED.filter(({ options }) => options.mode === 'processes'));
