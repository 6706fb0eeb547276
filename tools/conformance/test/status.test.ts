// `tutti status`, on running jobs.
import { readdirSync, statSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { provide } from '@tutti/toolchain';
import { describe, expect, test, vi } from 'vitest';
import { hosts, isolatedHost } from '../harness/namespaces.js';
import { requires, testWith } from '../harness/needs.js';
import { isRunning, jobPath, scratchFolder, script, start, TUTTI } from '../harness/processes.js';
import { on } from '../jobs/transport.js';
import { HOST_HEAP, TCP, THREADS } from '../transports.js';
import { status, statusComesTo, watched, WATCHED } from './status.shared.js';

const FOLDER = `/dev/shm/tutti-${process.getuid()}/status`;
const waitsFor = (rank, call) => ({ state: 'waiting', waitsFor: [rank], call });

/** The words that run a command on `host`, with a /dev/shm that no other host or test sees. */
async function withOwnMemory(host, options = 'rw') {
  const mount = `mount -t tmpfs -o ${options} shm /dev/shm && echo {} && exec sleep 3600`;
  const holder = start([...host.enter, 'unshare', '--mount', 'sh', '-c', mount]);
  await holder.printed(1);
  return [...host.enter, 'nsenter', `--mount=/proc/${holder.child.pid}/ns/mnt`];
}

describe.each([THREADS, HOST_HEAP, TCP])('$name', (transport) => {
  const check = testWith(...transport.needs);

  check('it finds a rank that is 30 ms late at every step', async () => {
    const { pid } = await watched(transport, 3, ['late']);
    const { ranks } = await statusComesTo({ holdUp: { ranks: [1], why: 'slow' } }, [pid]);
    expect(ranks[0].waitShare).toBeGreaterThan(ranks[1].waitShare);
  });

  check('it names a rank in an endless loop, and the call in which the others wait for it', async () => {
    const { pid, pids } = await watched(transport, 3, ['loop']);
    const waiting = waitsFor(1, 'collective 2, allReduce(f32 x 1000, sum)');
    const job = {
      program: WATCHED,
      ranks: [waiting, { state: 'running' }, waiting],
      holdUp: { ranks: [1], why: 'absent' },
    };
    const { ranks } = await statusComesTo(job, [pid]);
    expect(ranks.map(({ rank, host, pid }) => [rank, host, pid])).toEqual(
      pids.map((id, rank) => [rank, hostname(), id]),
    );
    expect(ranks[0].callMs).toBeGreaterThanOrEqual(1000);
    await statusComesTo(job, [pids[2]]);
  });
});

test.each(['late and blocking', 'late in its timers, with a receive always posted', 'late for its neighbours'])(
  'it finds a rank that is %s',
  async (how) => {
    const { pid } = await watched(THREADS, 4, [how, 2]);
    await statusComesTo({ holdUp: { ranks: [2], why: 'slow' } }, [pid]);
  },
);

test('ranks that are blocked in waitSync say whom they wait for', async () => {
  const { pid } = await watched(THREADS, 2, ['loop while the others block']);
  await statusComesTo({ ranks: [waitsFor(1, 'collective 2, barrier()'), { state: 'running' }] }, [pid]);
});

test("a call on a part of the world names ranks by the world's numbers", async () => {
  const { pid } = await watched(THREADS, 3, ['loop in a part']);
  const ranks = [waitsFor(2, 'recv(u8 x 1, from 2, tag 0)'), {}, waitsFor(1, 'collective 1, barrier() among 2 ranks')];
  await statusComesTo({ ranks, holdUp: { ranks: [1], why: 'absent' } }, [pid]);
});

test('it shows a circle of receives, and the messages that none of them matches', async () => {
  const { pid } = await watched(THREADS, 3, ['circle']);
  await statusComesTo({ holdUp: { ranks: [0, 1, 2], why: 'deadlock' } }, [pid]);
  const { stdout } = await status([pid]);
  expect(stdout).toMatch(/^ +0 .* for rank 1 in recv\(f32 x 4, from 1, tag 0\)$/m);
  expect(stdout).toContain('Rank 0 has not received f32 x 4 from 1 with tag 1.');
});

test('a stopped rank is named, and the job goes on once it does', async () => {
  const { pid, pids } = await watched(TCP, 3, ['slow steps']);
  process.kill(pids[1], 'SIGSTOP');
  let calls;
  try {
    const job = await statusComesTo({ ranks: [{}, { state: 'stopped' }, {}], holdUp: { ranks: [1] } }, [pid]);
    calls = job.ranks[0].calls;
  } finally {
    process.kill(pids[1], 'SIGCONT');
  }
  await statusComesTo({ ranks: [{ calls: expect.toSatisfy((now) => now > calls + 5) }, {}, {}] }, [pid]);
});

test('a label cannot move the cursor or reorder a line, and is whole in JSON', async () => {
  const label = 'a\x1b[2J\r\n\x9b\u202e\u{e0041}é';
  const { pid } = await watched(THREADS, 2, ['loop'], { LABEL: label });
  await statusComesTo({ ranks: [{ call: expect.stringContaining(label) }, {}], holdUp: { why: 'absent' } }, [pid]);
  const [text, json] = await Promise.all([status([pid]), status(['--json', pid])]);
  for (const { stdout } of [text, json]) expect(stdout).toMatch(/^[ -~é\n]+$/);
  expect(json.stdout.trim().split('\n')).toHaveLength(1);
  expect(text.stdout.trim().split('\n')).toHaveLength(5);
});

test('--watch prints again and again, and ends with its job', async () => {
  const job = await watched(THREADS, 2, ['slow steps']);
  const watcher = start([process.execPath, TUTTI, 'status', '--watch', '--json', job.pid]);
  await watcher.printed(2);
  job.child.kill('SIGTERM');
  expect(await watcher.done).toMatchObject({ status: 0, stderr: '' });
});

test('a process that is no job, and a word that is no process, are refused', async () => {
  const { pid } = start(['sleep', 600]).child;
  expect(await status([pid])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining(`process ${pid} is no rank`),
  });
  expect(await status(['job.ts'])).toMatchObject({ status: 2, stderr: expect.stringContaining('Write an integer') });
});

test('two jobs are told apart, need no network port, and leave no file behind when they are killed', async () => {
  const host = await isolatedHost();
  const enter = await withOwnMemory(host);
  const jobs = [2, 3].map((ranks) => start([...enter, process.execPath, TUTTI, 'run', '-n', ranks, WATCHED, 'circle']));
  await Promise.all(jobs.map((job, i) => job.printed(2 + i)));
  const { records } = await status(['--json'], enter);
  expect(records[0].jobs.map(({ ranks }) => ranks.length).sort()).toEqual([2, 3]);
  await statusComesTo({ ranks: [{}, {}, {}] }, [jobs[1].child.pid], enter);
  expect(host.run('ss', '--no-header', '--all', '--tcp', '--udp')).toBe('');
  for (const { child } of jobs) child.kill('SIGKILL');
  await Promise.all(jobs.map(({ done }) => done));
  expect((await status([], enter)).stdout).toMatch(/^None of your jobs is running/);
  expect(await start([...enter, 'ls', FOLDER]).done).toMatchObject({ status: 0, stdout: '' });
});

test.each(['ro', 'nr_inodes=3', 'size=4k'])('a job runs where its reports cannot be written: %s', async (options) => {
  const enter = await withOwnMemory(await isolatedHost(), options);
  const { records, stderr } = await start([...enter, process.execPath, TUTTI, 'run', '-n', 3, jobPath('hello')]).done;
  expect([records.map(({ sum }) => sum), stderr]).toEqual([[3, 3, 3], '']);
  expect((await start([...enter, 'ls', FOLDER]).done).stdout).toBe('');
});

describe('another user', () => {
  test('cannot read the reports', async () => {
    const { pid } = await watched(THREADS, 2, ['circle']);
    const { id } = await statusComesTo({}, [pid]);
    const files = readdirSync(FOLDER).flatMap((name) => (name.includes(id) ? join(FOLDER, name) : []));
    expect(files).toHaveLength(2);
    expect([join(FOLDER, '..'), FOLDER, ...files].map((path) => statSync(path).mode & 0o077)).toEqual([0, 0, 0, 0]);
  });

  test('gets no report by making the folder first', async () => {
    const enter = await withOwnMemory(await isolatedHost());
    await start([...enter, 'sh', '-c', 'mkdir -m 777 /dev/shm/tutti-$(id -u)']).done;
    await start([...enter, process.execPath, TUTTI, 'run', '-n', 2, WATCHED, 'circle']).printed(2);
    expect((await start([...enter, 'find', '/dev/shm', '-mindepth', 2]).done).stdout).toBe('');
    expect(await status([], enter)).toMatchObject({ status: 1, stderr: expect.stringContaining('only this user') });
  });
});

test('under mpirun, with a temporary folder of its own, the job is found by its launcher', async () => {
  requires('openmpi');
  const host = await isolatedHost();
  const env = { OMPI_ALLOW_RUN_AS_ROOT: '1', OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: '1', TMPDIR: scratchFolder() };
  const mpirun = [...host.enter, provide('openmpi').program, '--oversubscribe', '-n', 3];
  const job = start([...mpirun, process.execPath, WATCHED, 'late', 2], env);
  const pids = (await job.printed(3)).map(({ pid }) => pid);
  try {
    await statusComesTo({ holdUp: { ranks: [2], why: 'slow' } }, [job.child.pid], host.enter);
  } finally {
    for (const pid of pids) process.kill(pid, 'SIGKILL');
  }
});

describe('on several hosts', () => {
  const TOKEN = { TUTTI_TOKEN: 'a secret of this test' };
  const ON_TCP = on('tcp', { ...TOKEN, TUTTI_BACKEND: 'wasm-cpu' });

  async function across(counts, args, env = ON_TCP) {
    const all = await hosts(counts.length);
    const enters = await Promise.all(all.map((host) => withOwnMemory(host)));
    const size = counts.reduce((sum, count) => sum + count);
    const shared = { ...env, TUTTI_WORLD_SIZE: size, TUTTI_RENDEZVOUS: `tcp://${all[0].address}:29500` };
    const ranks = counts
      .flatMap((count, host) => Array(count).fill(enters[host]))
      .map((enter, rank) => start([...enter, process.execPath, ...args], { ...shared, TUTTI_RANK: rank }));
    await Promise.all(ranks.map((rank) => rank.printed(1)));
    return { all, enters, pids: ranks.map(({ child }) => child.pid) };
  }

  test.each([ON_TCP, on('ucx', { ...TOKEN, TUTTI_BACKEND: 'ucx', UCX_TLS: 'tcp' })])(
    'each host shows the whole job on $TUTTI_BACKEND, even the one whose only rank is in an endless loop',
    async (env) => {
      if (env.TUTTI_BACKEND === 'ucx') requires('compiler', 'ucx');
      const { enters, pids } = await across([2, 1], [WATCHED, 'loop', 2], env);
      const ranks = pids.map((pid, rank) => ({ pid, state: rank === 2 ? 'running' : 'waiting' }));
      for (const enter of enters) await statusComesTo({ ranks, holdUp: { ranks: [2], why: 'absent' } }, [], enter);
    },
  );

  test('it answers while every rank computes', async () => {
    const { enters, pids } = await across([1, 1], [WATCHED, 'all loop']);
    await statusComesTo({ ranks: pids.map((pid) => ({ pid, state: 'running' })) }, [], enters[0]);
  });

  test('a stopped rank is reported by its host, and a host that is cut off does not keep the answer', async () => {
    const { all, enters, pids } = await across([1, 2], [WATCHED, 'slow steps']);
    process.kill(pids[1], 'SIGSTOP');
    await statusComesTo({ ranks: [{}, { state: 'stopped' }, {}], holdUp: { ranks: [1] } }, [], enters[0]);
    process.kill(pids[1], 'SIGCONT');
    all[1].unplug();
    await statusComesTo({ ranks: [{ state: 'waiting' }, { state: 'unknown' }, { state: 'unknown' }] }, [], enters[0]);
  });

  test('asking does not fail a job of which some ranks have closed, and reaches ranks that are no neighbours', async () => {
    // Rank 0 of 18 has no connection to ranks 3 and 7.
    const job = script(`
      const comm = await tutti.init();
      await comm.barrier();
      console.log('{}');
      if (comm.rank === 7) await comm.close();
      else if (comm.rank === 3) await sleep(600_000);
      else await comm.recv(new Uint8Array(1), { from: 3 - Math.sign(3 - comm.rank) * (Math.abs(3 - comm.rank) > 1) });`);
    const { enters, pids } = await across([1, 17], [job]);
    await vi.waitFor(() => expect(isRunning(pids[7])).toBe(false), 30_000);
    const stateOf = (rank) => ({ 3: 'running', 7: 'ended' })[rank] ?? 'waiting';
    const expected = { ranks: pids.map((_, rank) => ({ state: stateOf(rank) })), holdUp: { ranks: [3] } };
    for (let times = 0; times < 2; times++) await statusComesTo(expected, [], enters[0]);
    expect(pids.filter((pid) => !isRunning(pid))).toEqual([pids[7]]);
  });
});
