// A job's identity on real processes: who may join it, who may start it again, and who is no rank of it.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { hosts } from '../harness/namespaces.js';
import { requires, UCX } from '../harness/needs.js';
import { freePort, node, scratchFolder, script, start, tutti, TUTTI } from '../harness/processes.js';

const BASE = { TUTTI_TOKEN: 'a secret of this test', TUTTI_BACKEND: 'wasm-cpu' };
const address = async () => `127.0.0.1:${await freePort()}`;
const file = () => `file://${join(scratchFolder(), 'meet')}`;
const outcomesOf = (jobs) => Promise.all(jobs.map(({ done }) => done));

/** A job that steps until `finish` is called. Each rank prints where each run of its body starts. */
function steppingJob(options = '') {
  const flag = join(scratchFolder(), 'finish');
  const path = script(`
    import { existsSync } from 'node:fs';
    let step = 0;
    await tutti.elastic({ save: () => step, restore: (saved) => (step = saved), ${options} }, async (comm, commit) => {
      const from = step;
      do {
        await sleep(10);
        step++;
        await commit();
        if (step === from + 1) console.log(JSON.stringify({ from, size: comm.size, pid: process.pid }));
      } while ((await comm.allReduce(Number(existsSync(${JSON.stringify(flag)})))) === 0);
    });`);
  return { path, finish: () => writeFileSync(flag, '') };
}

async function expectRefused(first, startSecond, finish) {
  await Promise.all(first.map(({ printed }) => printed(1)));
  for (const { status, records, stderr } of await outcomesOf(startSecond()))
    expect([status, records, stderr]).toEqual([1, [], expect.stringMatching(/job .*is already running/)]);
  finish();
  const outcomes = await outcomesOf(first);
  expect(outcomes.map(({ status, stderr }) => [status, stderr])).toEqual(first.map(() => [0, '']));
  expect(outcomes.flatMap(({ records }) => records)).toMatchObject(Array(2).fill({ from: 0, size: 2 }));
}

describe('a second job is refused, and the first never leaves its body', () => {
  test.each([
    ['a file', file, { ...BASE, TUTTI_TOKEN: '' }],
    ['an address', address, BASE],
    ['an address, with a token of its own', address, { ...BASE, TUTTI_TOKEN: '' }],
  ])('the same command at %s', async (_, place, env) => {
    const [{ path, finish }, at] = [steppingJob(), await place()];
    const run = () => [tutti(['run', '-n', 2, '--rendezvous', at, path], env)];
    await expectRefused(run(), run, finish);
  });

  test('the same commands with --nnodes', async () => {
    const [{ path, finish }, at] = [steppingJob(), await address()];
    const run = () =>
      [0, 1].map((i) => tutti(['run', '-n', 1, '--nnodes', 2, '--node-rank', i, '--rendezvous', at, path], BASE));
    await expectRefused(run(), run, finish);
  });

  test('the same ranks by hand', async () => {
    const [{ path, finish }, at] = [steppingJob(), await address()];
    const run = () =>
      [0, 1].map((i) => node([path], { ...BASE, TUTTI_RENDEZVOUS: at, TUTTI_WORLD_SIZE: 2, TUTTI_RANK: i }));
    await expectRefused(run(), run, finish);
  });
});

/** By launcher, the variables of a rank of one of two jobs, each on several hosts. */
const LAUNCHERS = {
  hand: (rank) => ({ TUTTI_RANK: rank, TUTTI_WORLD_SIZE: 2 }),
  mpirun: (rank, id) => ({
    OMPI_COMM_WORLD_RANK: rank,
    OMPI_COMM_WORLD_SIZE: 2,
    OMPI_COMM_WORLD_LOCAL_SIZE: 1,
    PMIX_NAMESPACE: id,
  }),
  srun: (rank, id) => ({
    SLURM_PROCID: rank,
    SLURM_STEP_NUM_TASKS: 2,
    SLURM_STEP_NUM_NODES: 2,
    SLURM_JOB_ID: 7,
    SLURM_STEP_ID: id,
  }),
  torchrun: (rank, id) => ({ RANK: rank, WORLD_SIZE: 2, TORCHELASTIC_RUN_ID: id }),
  Kubernetes: (rank, id) => ({ JOB_COMPLETION_INDEX: rank, TUTTI_WORLD_SIZE: 2, TUTTI_JOB_ID: id }),
};

test.each(Object.keys(LAUNCHERS))(
  "under %s, a lost rank's slot is only for its own job's replacement",
  async (launcher) => {
    const [{ path, finish }, at] = [steppingJob(), await address()];
    const run = (rank, id) =>
      node([path, launcher === 'hand' ? id : ''], { ...BASE, TUTTI_RENDEZVOUS: at, ...LAUNCHERS[launcher](rank, id) });
    const [survivor, lost] = [run(0, 1), run(1, 1)];
    await lost.printed(1);
    lost.child.kill('SIGKILL');
    expect((await run(1, 2).done).stderr).toContain('another command started it');
    const replacement = run(1, 1);
    const [{ from, size }] = await replacement.printed(1);
    finish();
    expect([from > 0, size]).toEqual([true, 2]);
    expect(await outcomesOf([survivor, replacement])).toMatchObject(Array(2).fill({ status: 0 }));
  },
);

test("a command's rank does not fill a gap in another command's start", async () => {
  const [at, flag] = [await address(), join(scratchFolder(), 'go')];
  // The first command's rank 1 is late, and so is the second's rank 0.
  const path = script(`
    import { existsSync } from 'node:fs';
    while (process.env.TUTTI_RANK === process.argv[2] && !existsSync(${JSON.stringify(flag)})) await sleep(20);
    const comm = await tutti.init();
    console.log(JSON.stringify({ all: await comm.allGatherObject(process.argv[2]) }));
    await comm.close();`);
  const [first, second] = [1, 0].map((late) => tutti(['run', '-n', 2, '--rendezvous', at, path, late], BASE));
  expect((await second.done).stderr).toContain('a job is already starting');
  writeFileSync(flag, '');
  expect((await first.done).records).toEqual(Array(2).fill({ all: ['1', '1'] }));
});

describe.concurrent('ranks by hand with different arguments', () => {
  // Each rank calls init once the file of its turn exists, so that no process's start-up delays it.
  const path = (folder) =>
    script(`
      import { existsSync } from 'node:fs';
      console.log('{}');
      while (!existsSync(${JSON.stringify(folder)} + '/' + process.env.TURN)) await sleep(10);
      const comm = await tutti.init();
      console.log(JSON.stringify({ all: await comm.allGatherObject(process.argv[2]) }));
      await comm.close();`);
  async function ready(rows) {
    const [at, folder] = [await address(), scratchFolder()];
    const env = { ...BASE, TUTTI_RENDEZVOUS: at, TUTTI_WORLD_SIZE: 2, TUTTI_JOIN_TIMEOUT_MS: 8000 };
    const job = path(folder);
    const ranks = rows.map(([name, TUTTI_RANK, TURN]) => node([job, name], { ...env, TUTTI_RANK, TURN }));
    await Promise.all(ranks.map(({ printed }) => printed(1)));
    return { ranks, go: (turn) => writeFileSync(join(folder, String(turn)), '') };
  }

  test('do not mix two jobs, though the first to come would make a whole world', async () => {
    const { ranks, go } = await ready([
      ['a', 0, 1],
      ['b', 1, 1],
      ['b', 0, 2],
      ['a', 1, 2],
    ]);
    go(1);
    await sleep(200);
    go(2);
    for (const { status, records, stderr } of await outcomesOf(ranks))
      expect([status, records, stderr]).toEqual([1, [{}], expect.stringContaining('ERR_RENDEZVOUS')]);
  });

  test('are one job if no other comes', async () => {
    const { ranks, go } = await ready([
      ['a', 0, 1],
      ['b', 1, 1],
    ]);
    go(1);
    expect((await outcomesOf(ranks)).map(({ records }) => records[1])).toEqual(Array(2).fill({ all: ['a', 'b'] }));
  });
});

test.concurrent('a pod that starts before its predecessor has ended waits for the slot', async () => {
  const [{ path, finish }, at] = [steppingJob(), await address()];
  const pod = (i) => node([path], { ...BASE, TUTTI_RENDEZVOUS: at, ...LAUNCHERS.Kubernetes(i, 'a job') });
  const [survivor, old] = [pod(0), pod(1)];
  await old.printed(1);
  const replacement = pod(1);
  await sleep(1000);
  expect([replacement.output.stdout, replacement.child.exitCode]).toEqual(['', null]);
  old.child.kill('SIGKILL');
  expect(await replacement.printed(1)).toMatchObject([{ size: 2 }]);
  finish();
  expect(await outcomesOf([survivor, replacement])).toMatchObject(Array(2).fill({ status: 0 }));
});

test.concurrent('a replacement whose job has gone does not join the next one at its address', async () => {
  const [{ path, finish }, at] = [steppingJob(), await address()];
  const first = tutti(['run', '-n', 1, '--rendezvous', at, path], BASE);
  const added = tutti(['run', '-n', 1, '--join', '--max-restarts', 1, '--rendezvous', at, path], {
    ...BASE,
    TUTTI_JOIN_TIMEOUT_MS: 3000,
  });
  const [{ pid }] = await added.printed(1);
  process.kill((await first.printed(1))[0].pid, 'SIGKILL');
  process.kill(pid, 'SIGKILL');
  await first.done;
  const next = tutti(['run', '-n', 1, '--rendezvous', at, path], BASE);
  expect((await added.done).stderr).toContain('Another job than its own');
  finish();
  expect((await next.done).records).toMatchObject([{ from: 0, size: 1 }]);
});

describe.concurrent('across a link that is cut', () => {
  const on = (host, flags, path, env) =>
    start([...host.enter, process.execPath, TUTTI, 'run', '--rendezvous', '192.0.2.1', ...flags, path], {
      ...BASE,
      TUTTI_TIMEOUT_MS: 700,
      ...env,
    });

  /** Cuts the first host off for long enough that both sides notice. Then the job must go on with every rank. */
  async function expectReunion(all, commands, size, finish) {
    const hasAll = (runs) => runs.filter((run) => run.size === size).length;
    const runsOfFirst = () =>
      commands[0].output.stdout.split('\n').flatMap((line) => (line === '' ? [] : [JSON.parse(line)]));
    while (hasAll(runsOfFirst()) < 1) await sleep(20);
    all[0].unplug();
    await sleep(2500);
    all[0].plugIn();
    await commands[0].printed(runsOfFirst().length + 1);
    finish();
    expect(await outcomesOf(commands)).toMatchObject(commands.map(() => ({ status: 0 })));
    expect(runsOfFirst().at(-1).size).toBe(size);
    expect(runsOfFirst().filter(({ from }) => from === 0)).toHaveLength(1);
  }

  test.each([
    [2, 'wasm-cpu'],
    [2, 'ucx'],
    [3, 'wasm-cpu'],
  ])('the ranks of %i equal hosts on %s keep their state, and go on from it together', async (count, backend) => {
    if (backend === 'ucx') requires(...UCX);
    const [all, { path, finish }] = [await hosts(count), steppingJob(`minRanks: ${count}`)];
    const env = { TUTTI_BACKEND: backend, UCX_TLS: 'tcp' };
    const commands = all.map((host, i) => on(host, ['-n', 1, '--nnodes', count, '--node-rank', i], path, env));
    await expectReunion(all, commands, count, finish);
  });

  test('so do a rank that started the job and one that was added', async () => {
    const [all, { path, finish }] = [await hosts(2), steppingJob()];
    const first = on(all[0], ['-n', 1], path);
    await first.printed(1);
    await expectReunion(all, [first, on(all[1], ['-n', 1, '--join'], path)], 2, finish);
  });

  test('a rank that is started again by hand waits for added ranks that it cannot reach, until they are gone', async () => {
    const [[a, b], { path, finish }] = [await hosts(2), steppingJob()];
    const env = { ...BASE, TUTTI_RENDEZVOUS: a.address, TUTTI_RANK: 0, TUTTI_WORLD_SIZE: 1, TMPDIR: scratchFolder() };
    const byHand = (more) => start([...a.enter, process.execPath, path], { ...env, ...more });
    const first = byHand();
    await first.printed(1);
    const added = on(b, ['-n', 2, '--join'], path);
    await first.printed(2);
    a.unplug();
    first.child.kill('SIGKILL');
    const { records, stderr } = await byHand({ TUTTI_JOIN_TIMEOUT_MS: 1500 }).done;
    expect([records, stderr]).toEqual([[], expect.stringContaining('added to this job cannot be reached')]);
    finish();
    await added.done;
    a.plugIn();
    expect(await byHand().done).toMatchObject({ status: 0, records: [{ from: 0, size: 1 }] });
  });

  describe('added ranks, though they are the majority, do not go on without a pod', () => {
    async function cutOff() {
      const [[a, b], job] = [await hosts(2), steppingJob()];
      const env = {
        ...BASE,
        TUTTI_RENDEZVOUS: a.address,
        JOB_COMPLETION_INDEX: 0,
        TUTTI_WORLD_SIZE: 1,
        TUTTI_TIMEOUT_MS: 700,
      };
      const pod = () => start([...a.enter, process.execPath, job.path], { ...env, TMPDIR: scratchFolder() });
      const first = pod();
      await first.printed(1);
      const added = on(b, ['-n', 2, '--join'], job.path);
      while (added.output.stdout.split('"size":3').length < 3) await sleep(20);
      const before = added.output.stdout;
      a.unplug();
      await sleep(4000);
      return { ...job, a, pod, first, added, before };
    }

    test('whose replacement may begin the job anew', async () => {
      const { a, pod, first, added, before, finish } = await cutOff();
      first.child.kill('SIGKILL');
      const second = pod();
      expect(await second.printed(1)).toMatchObject([{ from: 0, size: 1 }]);
      a.plugIn();
      expect(await added.done).toMatchObject({
        status: 1,
        stdout: before,
        stderr: expect.stringContaining('Another job'),
      });
      finish();
      expect(await second.done).toMatchObject({ status: 0, records: [{ size: 1 }] });
    });

    test('and keep the state until it is back', async () => {
      const { a, first, added, before, finish } = await cutOff();
      expect(added.output.stdout).toBe(before);
      a.plugIn();
      const [resumed] = (await added.printed(before.split('\n').length)).slice(-1);
      expect(resumed.from).toBeGreaterThan(0);
      finish();
      expect(await outcomesOf([first, added])).toMatchObject([{ status: 0 }, { status: 0 }]);
    });
  });

  test('a replacement does not start again a job that added ranks may be going on with', async () => {
    const [[a, b], { path, finish }] = [await hosts(2), steppingJob()];
    const first = on(a, ['-n', 1, '--max-restarts', 3], path, { TUTTI_JOIN_TIMEOUT_MS: 2000 });
    const [{ pid }] = await first.printed(1);
    const added = on(b, ['-n', 2, '--join'], path);
    while (!first.output.stdout.includes('"size":3')) await sleep(20);
    a.unplug();
    process.kill(pid, 'SIGKILL');
    const { status, records, stderr } = await first.done;
    expect([status, records.filter((run) => run.pid !== pid)]).toEqual([1, []]);
    expect(stderr).toContain("2 of the job's ranks cannot be reached");
    finish();
    expect((await added.done).status).toBe(0);
  });
});

describe.each(['threads', 'processes'])("among %s, a rank's child", (mode) => {
  const child = (call) => JSON.stringify(script(`console.log(JSON.stringify({ size: await ${call} }));`));
  const SPAWN = `import { spawnSync } from 'node:child_process';
    const run = (path) => process.stdout.write(spawnSync(process.execPath, [path], { stdio: ['ignore', 'pipe', 'inherit'] }).stdout);`;

  test('is a world of one, during the job and after it', async () => {
    const plain = child('tutti.init().then((comm) => comm.size)');
    const path = script(`${SPAWN}
      const size = await tutti.elastic({ save: () => 0, restore() {} }, async (comm, commit) => {
        if (comm.rank === 0) run(${plain});
        if (comm.rank === 1) run(${child('tutti.elastic({ save: () => 0, restore() {} }, (comm) => comm.size)')});
        await commit();
        return comm.size;
      });
      if (process.env.TUTTI_RANK === '0') run(${plain});
      process.exitCode = size - 2;`);
    const env = { ...BASE, TUTTI_JOIN_TIMEOUT_MS: 5000 };
    const { status, records } = await tutti(['run', '-n', 2, '--mode', mode, '--max-restarts', 1, path], env).done;
    expect([status, records]).toEqual([0, Array(3).fill({ size: 1 })]);
  });
});

test("a wrapper's child is the rank, and its replacement knows the job", async () => {
  const { path, finish } = steppingJob();
  const wrapper = script(`
    import { spawnSync } from 'node:child_process';
    process.exit(spawnSync(process.execPath, [${JSON.stringify(path)}], { stdio: 'inherit' }).status ?? 9);`);
  const job = tutti(['run', '-n', 2, '--mode', 'processes', '--max-restarts', 2, wrapper], BASE);
  for (const { pid } of await job.printed(2)) process.kill(pid, 'SIGKILL');
  expect(await job.printed(4)).toMatchObject(Array(4).fill({ from: 0, size: 2 }));
  finish();
  expect(await job.done).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('starts again from the beginning'),
  });
});

test('a `tutti run` that an added rank starts is a job of its own', async () => {
  const inner = script(`console.log(JSON.stringify({ inner: (await tutti.init()).size }));`);
  const path = script(`
    import { spawnSync } from 'node:child_process';
    await tutti.elastic({ save: () => 0, restore() {}, minRanks: 2 }, (comm) => {
      if (comm.rank === 1) spawnSync(process.execPath, ${JSON.stringify([TUTTI, 'run', '-n', '3', inner])}, { stdio: 'inherit' });
    });`);
  const [at, env] = [await address(), { ...BASE, TUTTI_JOIN_TIMEOUT_MS: 10_000 }];
  const commands = [[], ['--join']].map((flags) => tutti(['run', '-n', 1, ...flags, '--rendezvous', at, path], env));
  expect((await outcomesOf(commands)).map(({ records }) => records)).toEqual([[], Array(3).fill({ inner: 3 })]);
});
