// Three hosts, as network namespaces.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { SCENARIO_NAMES } from '@tutti/conformance/suite';
import { describe, expect, test } from 'vitest';
import { hosts } from '../harness/namespaces.js';
import { requires, testWith, UCX } from '../harness/needs.js';
import { jobPath, onProgressThreads, scratchFolder, script, start, TUTTI } from '../harness/processes.js';
import { on } from '../jobs/transport.js';

const TOKEN = 'a secret of this test';
const ON_TCP = on('tcp', { TUTTI_TOKEN: TOKEN, TUTTI_BACKEND: 'wasm-cpu' });
/** Namespaces share their memory, which real hosts would not. */
const ON_UCX = on('ucx', { TUTTI_TOKEN: TOKEN, TUTTI_BACKEND: 'ucx', UCX_TLS: 'tcp' });
/** The sweeps of dtypes and algorithms do not depend on the network, and run over loopback in suite.test.ts. */
const CORE =
  '^(lengths around the windows|variable|an exchange|objects|split|shrink|ranks that dis|abort|once a handle|a window takes|contended)';

function runOn(
  all,
  { ranks = 1, rendezvous = `tcp://${all[0].address}:29500`, env = ON_TCP, wrap = () => [] },
  ...job
) {
  if (env.TUTTI_BACKEND === 'ucx') requires(...UCX);
  return all.map((host, i) => {
    const flags = ['-n', ranks, '--nnodes', all.length, '--node-rank', i, '--rendezvous', rendezvous];
    return start([...host.enter, ...wrap(i), process.execPath, TUTTI, 'run', ...flags, ...job], env);
  });
}

const recordsOf = async (nodes) =>
  (await Promise.all(nodes.map(({ done }) => done))).flatMap(({ records }) => records).sort((a, b) => a.rank - b.rank);
const SIX = [0, 1, 2, 3, 4, 5].map((rank) => ({ rank, size: 6, localRank: rank % 2, sum: 15 }));

test.each([ON_TCP, ON_UCX])(
  "the suite's core passes across three hosts on $TUTTI_BACKEND",
  { timeout: 300_000 },
  async (env) => {
    const ran = SCENARIO_NAMES.filter((name) => new RegExp(CORE).test(name)).length;
    expect(ran).toBeGreaterThan(12);
    const nodes = runOn(await hosts(3), { env }, jobPath('suite'), CORE);
    const errors = (await Promise.all(nodes.map(({ done }) => done))).map(({ stderr }) => stderr).join('');
    expect(await recordsOf(nodes), errors).toEqual(Array(3).fill({ ran, complaints: {} }));
  },
);

test('on ucx, the ranks of each host share a heap, which a communicator within that host uses', async () => {
  const job = script(`
    const world = await tutti.init();
    const local = await world.split({ color: Math.floor(world.rank / 2) });
    const sums = [];
    for (const comm of [world, local]) {
      const win = await comm.window('f64', 1);
      await win.all.atomic('add', 0, world.rank);
      const data = await comm.allReduce(comm.alloc('f32', 300_000).fill(world.rank));
      sums.push(data.at(-1), win.local[0], comm.explain('allReduce', { dtype: 'f32', count: 300_000 }).algorithm);
      await win.close();
    }
    const { heap, transports } = world.selection.details;
    console.log(JSON.stringify({ rank: world.rank, sums, heap, transports, passive: world.capabilities.passiveTarget }));
    await Promise.all([local.close(), world.close()]);`);
  const options = { ranks: 2, env: { ...ON_UCX, UCX_TLS: 'sysv,tcp' }, wrap: () => ['unshare', '--ipc'] };
  expect(await recordsOf(runOn(await hosts(2), options, job))).toEqual(
    [1, 1, 5, 5].map((sum, rank) => ({
      rank,
      sums: [6, 6, 'two-level', sum, sum, 'shared-heap'],
      heap: 'shared by 2 ranks',
      transports: expect.stringMatching(/sysv\/memory.*tcp\/eth0/),
      passive: true,
    })),
  );
});

describe('under auto, on a trusted network', () => {
  const test = testWith(...UCX);
  const env = { TUTTI_TOKEN: TOKEN, TUTTI_NETWORK: 'trusted', UCX_TLS: 'tcp' };
  // UCX looks for cards in /sys, which shows those of the namespace that mounted it.
  const wrap = () => ['unshare', '--mount', 'sh', '-c', 'mount -t sysfs sysfs /sys && exec "$@"', 'sh'];
  const job = () =>
    script(`
      const comm = await tutti.init();
      const sum = (await comm.allReduce(new Int32Array(1e6).fill(comm.rank + 1))).at(-1);
      console.log(JSON.stringify({ rank: comm.rank, sum, ...comm.selection }));
      await comm.close();`);

  test.each([
    ['a card that reaches nobody', 'aaa0', (i) => `198.51.100.${i + 1}/24`],
    ['the same address on a docker0', 'docker0', () => '203.0.113.1/24'],
  ])('hosts with %s meet on ucx', async (_, name, addressOf) => {
    const all = await hosts(2);
    all.forEach((host, i) => host.addCard(name, addressOf(i)));
    expect(await recordsOf(runOn(all, { env, wrap }, job()))).toMatchObject(
      Array(2).fill({ sum: 3, chosen: 'ucx', details: { transports: 'tcp/eth0' } }),
    );
  });

  test('hosts that UCX cannot connect go on to TCP, with one warning', async () => {
    const all = await hosts(2);
    all.forEach((host, i) => host.addCard('aaa0', `${['198.51.100', '203.0.113'][i]}.1/24`));
    const nodes = runOn(all, { env: { ...env, UCX_NET_DEVICES: 'aaa0' }, wrap }, job());
    expect(await recordsOf(nodes)).toMatchObject(
      Array(2).fill({ sum: 3, chosen: 'wasm-cpu', passedOver: { ucx: expect.stringMatching(/\S/) } }),
    );
    const errors = (await Promise.all(nodes.map(({ done }) => done))).map(({ stderr }) => stderr).join('');
    expect(errors.match(/ucx could not start, so wasm-cpu is tried/g)).toHaveLength(1);
  });
});

test('hosts meet by a shared file', async () => {
  const rendezvous = `file://${join(scratchFolder(), 'meet')}`;
  expect(await recordsOf(runOn(await hosts(3), { ranks: 2, rendezvous }, jobPath('hello')))).toEqual(SIX);
});

test("a name that is 127.0.1.1 on its own host still brings the others' ranks to it", async () => {
  const all = await hosts(3);
  const wrap = (i) => {
    const file = join(scratchFolder(), 'hosts');
    writeFileSync(file, `${i === 0 ? '127.0.1.1' : all[0].address} first\n`);
    return ['unshare', '--mount', 'sh', '-c', 'mount --bind "$0" /etc/hosts && exec "$@"', file];
  };
  expect(await recordsOf(runOn(all, { ranks: 2, rendezvous: 'first:29500', wrap }, jobPath('hello')))).toEqual(SIX);
});

test("srun's variables are enough", async () => {
  const all = await hosts(2);
  const env = {
    ...ON_TCP,
    SLURM_STEP_NUM_TASKS: 2,
    SLURM_LOCALID: 0,
    SLURM_JOB_ID: 9,
    SLURM_STEP_ID: 0,
    SLURM_STEP_NODELIST: '192.0.2.[1-2]',
  };
  const tasks = all.map((host, rank) =>
    start([...host.enter, process.execPath, jobPath('hello')], { ...env, SLURM_PROCID: rank }),
  );
  expect(await recordsOf(tasks)).toEqual([0, 1].map((rank) => ({ rank, size: 2, localRank: 0, sum: 1 })));
});

test('over TLS too, a wrong token is a prompt error and the job goes on', async () => {
  const all = await hosts(2);
  const rank = (i, token) =>
    start([...all[i].enter, process.execPath, jobPath('hello')], {
      TUTTI_RANK: i,
      TUTTI_WORLD_SIZE: 2,
      TUTTI_RENDEZVOUS: all[0].address,
      TUTTI_TOKEN: token,
    });
  const first = rank(0, TOKEN);
  expect((await rank(1, 'the secret of another').done).records[0].message).toMatch(/tokens differ/);
  expect((await recordsOf([first, rank(1, TOKEN)])).map(({ sum }) => sum)).toEqual([1, 1]);
});

test('what crosses the network shows neither the data nor the token', async () => {
  // Each rank copies to a file whatever it hands to a socket that is not under TLS.
  const log = join(scratchFolder(), 'plain');
  writeFileSync(log, '');
  const tap = (thread) => `
    const { appendFileSync } = process.getBuiltinModule('node:fs');
    const { Socket } = process.getBuiltinModule('node:net');
    const { write } = Socket.prototype;
    Socket.prototype.write = function (bytes, ...rest) {
      if (this.remotePort) appendFileSync('${log}', this.encrypted ? '${thread} ' + this.getProtocol() + '\\n' : bytes);
      return write.call(this, bytes, ...rest);
    };`;
  const job = script(`
    ${tap('rank')}
    ${onProgressThreads(tap('progress'))}
    console.log(JSON.stringify({ got: await (await tutti.init()).allGatherObject('plain to see') }));`);
  expect(await recordsOf(runOn(await hosts(2), {}, job))).toEqual(
    Array(2).fill({ got: ['plain to see', 'plain to see'] }),
  );
  expect(new Set(readFileSync(log, 'utf8').trim().split('\n'))).toEqual(new Set(['rank TLSv1.3', 'progress TLSv1.3']));
});

test("under TLS, a host's own ranks reach each other on loopback, unencrypted", async () => {
  const log = join(scratchFolder(), 'ways');
  const tap = `
    const { Socket } = process.getBuiltinModule('node:net');
    const { write } = Socket.prototype;
    Socket.prototype.write = function (...args) {
      const way = this.remoteAddress === this.localAddress ? 'near' : 'far';
      if (this.remotePort) process.getBuiltinModule('node:fs').appendFileSync('${log}', way + ' ' + !!this.encrypted + '\\n');
      return write.apply(this, args);
    };`;
  const job = script(`${onProgressThreads(tap)}
    console.log(JSON.stringify({ sum: await (await tutti.init()).allReduce(1) }));`);
  const nodes = runOn(
    await hosts(2),
    { ranks: 2, env: { ...ON_TCP, TUTTI_SHARED_HEAP: '0' } },
    '--mode',
    'processes',
    job,
  );
  expect(await recordsOf(nodes)).toEqual(Array(4).fill({ sum: 4 }));
  expect(new Set(readFileSync(log, 'utf8').trim().split('\n'))).toEqual(new Set(['near false', 'far true']));
});

// The system takes ten seconds to give up on a connection, so these tests wait together.
test.concurrent.each([
  ['rank 0 is unplugged', (all) => all[0].unplug(), [0], ON_TCP],
  ['rank 0 is unplugged from ucx', (all) => all[0].unplug(), [0], ON_UCX],
  [
    'only ranks 1 and 2 lose each other',
    (all) => [all[1].loseTouchWith(all[2]), all[2].loseTouchWith(all[1])],
    [1, 2],
    ON_TCP,
  ],
])('when %s, every rank gets an error and one world goes on', async (_, cut, suspects, env) => {
  const all = await hosts(3);
  const nodes = runOn(all, { env }, jobPath('survivor'), 2);
  await Promise.all(nodes.map(({ printed }) => printed(1)));
  await sleep(300);
  cut(all);
  const reports = (await recordsOf(nodes)).filter(({ losses }) => losses);
  expect(reports.map(({ losses }) => losses[0].code)).toEqual(Array(3).fill('ERR_PEER_LOST'));
  const [left, ...others] = reports.filter(({ refused }) => refused);
  expect([left.refused, others, suspects.includes(left.rank)]).toEqual(['ERR_NO_QUORUM', [], true]);
  const members = [0, 1, 2].filter((rank) => rank !== left.rank);
  expect(members.map((rank) => reports[rank].members)).toEqual([members, members]);
});

test.concurrent.each(['tcp', 'file'])('beyond loopback, %s needs a token', async (kind) => {
  const rendezvous = kind === 'file' ? `file://${join(scratchFolder(), 'meet')}` : undefined;
  const records = await recordsOf(
    runOn(await hosts(2), { rendezvous, env: { TUTTI_JOIN_TIMEOUT_MS: 4000 } }, jobPath('hello')),
  );
  expect(records).toEqual(
    Array(2).fill(expect.objectContaining({ code: 'ERR_RENDEZVOUS', message: expect.stringContaining('TUTTI_TOKEN') })),
  );
});
