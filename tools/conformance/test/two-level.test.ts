// Hosts with several ranks each, as network namespaces.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { hosts } from '../harness/namespaces.js';
import { requires, SHM, testWith, UCX } from '../harness/needs.js';
import { jobPath, script, start } from '../harness/processes.js';
import { on, OVER_TCP } from '../jobs/transport.js';

const test = testWith(...SHM);
const WITH_TCP = on('shared heap and tcp', { TUTTI_BACKEND: 'wasm-cpu' });
/** Namespaces can share memory through UCX, which real hosts cannot, so each gets its own. */
const WITH_UCX = on('shared heap and ucx', { TUTTI_BACKEND: 'ucx', UCX_TLS: 'sysv,tcp' });

/** `sizes` has the number of ranks on each host. */
async function runOn(sizes, env, ...job) {
  if (env === WITH_UCX) requires(...UCX);
  const all = await hosts(sizes.length);
  const places = sizes.flatMap((size, host) => Array(size).fill(all[host]));
  const shared = {
    ...env,
    TUTTI_TOKEN: 'a secret of this test',
    TUTTI_WORLD_SIZE: places.length,
    TUTTI_RENDEZVOUS: all[0].address,
  };
  return places.map((host, rank) =>
    start([...host.enter, 'unshare', '--ipc', process.execPath, ...job], { ...shared, TUTTI_RANK: rank }),
  );
}

async function recordsOf(ranks) {
  const ended = await Promise.all(ranks.map(({ done }) => done));
  expect(ended.map(({ stderr }) => stderr).join('')).toBe('');
  return ended.map(({ records }) => records.at(-1));
}

test.each([
  [[2, 3, 2], WITH_TCP],
  [[3, 2], WITH_UCX],
  [[1, 2, 1], { ...OVER_TCP, TUTTI_BACKEND: 'wasm-cpu' }],
])('two levels give the bits of rank order on hosts of %j, with %j', async (sizes, env) => {
  const records = await recordsOf(await runOn(sizes, env, jobPath('two-level')));
  expect(records).toEqual(records.map(() => ({ ranMany: true, blocking: true, chosen: ['two-level', 'rs-ag'] })));
});

test('on 2 hosts of 4, an allReduce of 16 MiB sends at most 1.1 times that each way', async () => {
  const job = script(`
    import { readFileSync } from 'node:fs';
    const comm = checkTransport(await tutti.init());
    async function counters() {
      await comm.barrier();
      const fields = /eth0:(.*)/.exec(readFileSync('/proc/net/dev', 'utf8'))[1].trim().split(/ +/);
      await comm.barrier();
      return [fields[0], fields[8]].map(Number);
    }
    const data = new Float32Array(2 ** 22).fill(comm.rank);
    const before = await counters();
    await comm.allReduce(data);
    const shares = (await counters()).map((bytes, way) => (bytes - before[way]) / data.byteLength);
    console.log(JSON.stringify({ shares, isRight: data.every((value) => value === 28) }));
    await comm.close();`);
  const once = expect.toSatisfy((share) => share >= 1 && share <= 1.1);
  expect(await recordsOf(await runOn([4, 4], WITH_TCP, job))).toEqual(
    Array(8).fill({ shares: [once, once], isRight: true }),
  );
});

test('the core of the suite passes on 2 hosts of 2', { timeout: 300_000 }, async () => {
  const pattern =
    '^(empty|variable|an exchange|any source|objects|split|shrink|ranks that dis|abort|a timeout names|once a handle|a window takes)';
  const records = await recordsOf(
    await runOn([2, 2], WITH_TCP, '--disable-warning=TuttiWarning', jobPath('suite'), pattern),
  );
  expect(records).toEqual(Array(4).fill({ ran: expect.toSatisfy((count) => count >= 12), complaints: {} }));
});

test.each([
  [0, WITH_TCP],
  [3, WITH_TCP],
  [2, WITH_UCX],
])('when rank %i is killed, both hosts know within a second and go on, with %j', async (victim, env) => {
  const ranks = await runOn([2, 3], env, jobPath('survivor'), 4);
  await Promise.all(ranks.map(({ printed }) => printed(1)));
  await sleep(300);
  const killedAt = Date.now();
  ranks[victim].child.kill('SIGKILL');
  for (const { members, losses } of await recordsOf(ranks.toSpliced(victim, 1))) {
    expect([members, losses[0]]).toMatchObject([
      [0, 1, 2, 3, 4].toSpliced(victim, 1),
      { code: 'ERR_PEER_LOST', ranks: [victim] },
    ]);
    expect(losses[0].at - killedAt).toBeLessThan(1000);
  }
});
