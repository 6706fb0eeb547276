// Three hosts, as network namespaces.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { hosts } from '../harness/namespaces.js';
import { jobPath, scratchFolder, script, start, TUTTI } from '../harness/processes.js';

const TOKEN = 'a secret of this test';
const CORE =
  '^(empty|lengths around|variable|each algorithm|every dtype|an exchange|objects|split|shrink|ranks that dis|abort|once a handle)';

function runOn(
  all,
  { ranks = 1, rendezvous = `tcp://${all[0].address}:29500`, env = { TUTTI_TOKEN: TOKEN }, wrap = () => [] },
  ...job
) {
  return all.map((host, i) => {
    const flags = ['-n', ranks, '--nnodes', all.length, '--node-rank', i, '--rendezvous', rendezvous];
    return start([...host.enter, ...wrap(i), process.execPath, TUTTI, 'run', ...flags, ...job], env);
  });
}

const recordsOf = async (nodes) =>
  (await Promise.all(nodes.map(({ done }) => done))).flatMap(({ records }) => records).sort((a, b) => a.rank - b.rank);
const SIX = [0, 1, 2, 3, 4, 5].map((rank) => ({ rank, size: 6, localRank: rank % 2, sum: 15 }));

test("the suite's core passes across three hosts", { timeout: 300_000 }, async () => {
  expect(await recordsOf(runOn(await hosts(3), {}, jobPath('suite'), CORE))).toEqual(
    Array(3).fill({ ran: 13, complaints: {} }),
  );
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
    TUTTI_TOKEN: TOKEN,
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

test.each(['tcp', 'file'])('beyond loopback, %s needs a token', async (kind) => {
  const rendezvous = kind === 'file' ? `file://${join(scratchFolder(), 'meet')}` : undefined;
  const records = await recordsOf(
    runOn(await hosts(2), { rendezvous, env: { TUTTI_JOIN_TIMEOUT_MS: 4000 } }, jobPath('hello')),
  );
  expect(records).toEqual(
    Array(2).fill(expect.objectContaining({ code: 'ERR_RENDEZVOUS', message: expect.stringContaining('TUTTI_TOKEN') })),
  );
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
  expect((await rank(1, 'another').done).records[0].message).toMatch(/tokens differ/);
  expect((await recordsOf([first, rank(1, TOKEN)])).map(({ sum }) => sum)).toEqual([1, 1]);
});

test('what crosses the network shows neither the data nor the token', async () => {
  // Each rank copies to a file whatever it hands to a socket that is not under TLS.
  const log = join(scratchFolder(), 'plain');
  writeFileSync(log, '');
  const job = script(`
    import { appendFileSync } from 'node:fs';
    import { Socket } from 'node:net';
    const { write } = Socket.prototype;
    Socket.prototype.write = function (bytes, ...rest) {
      if (this.remotePort) appendFileSync('${log}', this.encrypted ? this.getProtocol() + '\\n' : bytes);
      return write.call(this, bytes, ...rest);
    };
    console.log(JSON.stringify({ got: await (await tutti.init()).allGatherObject('plain to see') }));`);
  expect(await recordsOf(runOn(await hosts(2), {}, job))).toEqual(
    Array(2).fill({ got: ['plain to see', 'plain to see'] }),
  );
  expect(new Set(readFileSync(log, 'utf8').trim().split('\n'))).toEqual(new Set(['TLSv1.3']));
});

test.each([
  ['rank 0 is unplugged', (all) => all[0].unplug(), [0]],
  ['only ranks 1 and 2 lose each other', (all) => [all[1].loseTouchWith(all[2]), all[2].loseTouchWith(all[1])], [1, 2]],
])('when %s, every rank gets an error and one world goes on', async (_, cut, suspects) => {
  const all = await hosts(3);
  const nodes = runOn(all, {}, jobPath('survivor'), 2);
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
