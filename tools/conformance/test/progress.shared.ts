// Calls across a network go on while their ranks compute.
import { expect } from 'vitest';
import { hosts } from '../harness/namespaces.js';
import { SHM, testWith, UCX } from '../harness/needs.js';
import { script, start } from '../harness/processes.js';
import { on } from '../jobs/transport.js';

const JOBS = new URL('../jobs/progress.js', import.meta.url);
const CASES = [
  ...['queuedCollectives', 'messages', 'loopsOnDone', 'mismatchWritesNothing', 'nothingRunsAfterMismatch'].flatMap(
    (name) => [
      [name, 'alloc'],
      [name, 'plain'],
    ],
  ),
  ['windows'],
];
/** UCX looks for cards in /sys, which shows those of the namespace that mounted it. */
const WITH_CARDS = ['unshare', '--mount', 'sh', '-c', 'mount -t sysfs sysfs /sys && exec "$@"', 'sh'];

/** `places` has each rank's host. Each case gets a communicator of its own, as some end in a failure. */
async function run(places, env, cases) {
  const all = await hosts(Math.max(...places) + 1);
  const job = script(`
    const [{ default: run }, world] = [await import('${JOBS}'), await tutti.init()];
    for (const one of ${JSON.stringify(cases)}) {
      const comm = await world.dup();
      console.log(JSON.stringify(await run(comm, one).catch(({ message }) => ({ one, message }))));
      await comm.close();
    }
    await world.close();`);
  const meeting = {
    TUTTI_TOKEN: 'a secret of this test',
    TUTTI_WORLD_SIZE: places.length,
    TUTTI_RENDEZVOUS: all[0].address,
  };
  const ranks = places.map((host, TUTTI_RANK) =>
    start([...all[host].enter, ...WITH_CARDS, process.execPath, job], {
      ...meeting,
      ...env,
      TUTTI_RANK,
      NODE_NO_WARNINGS: 1,
    }),
  );
  for (const { records, stderr } of await Promise.all(ranks.map(({ done }) => done)))
    expect([records, stderr]).toEqual([
      cases.map(() => ({ blocking: true, backgroundProgress: true, passiveTarget: true })),
      '',
    ]);
}

export const TLS = { name: 'TLS', env: { TUTTI_BACKEND: 'wasm-cpu' }, needs: [] };
export const CLEAR = {
  name: 'TCP in the clear',
  env: { TUTTI_BACKEND: 'wasm-cpu', TUTTI_NETWORK: 'trusted' },
  needs: [],
};
export const OVER_UCX = { name: 'UCX', env: { TUTTI_BACKEND: 'ucx', UCX_TLS: 'tcp' }, needs: UCX };

export function testOnTwoHosts(network) {
  const env = on(network === OVER_UCX ? 'ucx' : 'tcp', network.env);
  testWith(...network.needs)(`over ${network.name}, on two hosts`, () =>
    run([0, 1], env, [...CASES, ['manyCommunicatorsAhead']]),
  );
}

export function testOnTwoPairs(network) {
  const env = on(network === OVER_UCX ? 'ucx' : 'shared heap and tcp', network.env);
  testWith(...SHM, ...network.needs)(`over ${network.name}, on two hosts of two ranks`, () =>
    run([0, 0, 1, 1], env, CASES),
  );
}
