// `elastic` and `tutti run --max-restarts`, on real threads and processes.
import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { onDouble } from '../../../packages/native-cuda/test/double/environment.js';
import { hosts } from '../harness/namespaces.js';
import { CUDA_DOUBLE, requires, testWith, UCX } from '../harness/needs.js';
import { freePort, jobPath, node, scratchFolder, script, start, tutti } from '../harness/processes.js';
import { undisturbed } from '../jobs/healing-reference.js';
import { LAUNCHED } from '../transports.js';

const STEPS = 30;
const ON_CPU = { TUTTI_BACKEND: 'wasm-cpu' };
const heal = (flags, minRanks, kills, env = ON_CPU) =>
  tutti(['run', '-n', 3, ...flags, jobPath('healing'), STEPS, minRanks, scratchFolder(), ...kills], env).done;
const resultsOf = (records) => records.filter(({ weights }) => weights);
const RESTART = /^tutti run: rank \d .* A new rank takes its place \(restart \d of \d\)\.\n/gm;

async function expectSameBits(mode, env) {
  const { status, records, stderr } = await heal(['--mode', mode, '--max-restarts', 2], 3, ['0:1', '20:0'], env);
  expect([status, stderr.replace(RESTART, '')]).toEqual([0, '']);
  expect(resultsOf(records)).toEqual(Array(3).fill(undisturbed(STEPS, 3)));
  const runs = records.filter(({ from }) => from !== undefined);
  expect(runs.map(({ from }) => from).filter((from) => from > 0)).toEqual([20, 20, 20]);
  expect(
    runs
      .slice(-3)
      .map(({ localRank }) => localRank)
      .sort(),
  ).toEqual([0, 1, 2]);
  expect(new Set(runs.map(({ backend }) => backend))).toEqual(new Set([env.TUTTI_BACKEND]));
}

describe.each(LAUNCHED)('$name', ({ options: { mode, backend }, env, needs }) => {
  testWith(...needs)('ranks that are killed and replaced leave the same bits', () =>
    expectSameBits(mode, { ...env, TUTTI_BACKEND: backend }),
  );
});

testWith(...CUDA_DOUBLE)("so do those on cuda's double", async () =>
  expectSameBits('processes', await onDouble({ TUTTI_BACKEND: 'cuda' })),
);

describe.each(['threads', 'processes'])('among %s', (mode) => {
  test('ranks that are lost during the start are replaced, and one that is lost at the very end keeps nobody waiting', async () => {
    const { status, records, stderr } = await heal(['--mode', mode, '--max-restarts', 3], 3, [
      'start:0',
      'start:2',
      'end:1',
    ]);
    expect([status, stderr.replace(RESTART, '')]).toEqual([0, '']);
    expect(resultsOf(records)).toEqual(Array(2).fill(undisturbed(STEPS, 3)));
  });

  test('with no restarts, the job starts without a rank that has ended', async () => {
    const { status, records } = await heal(['--mode', mode, '--keep-going'], 2, ['start:0']);
    expect([status, resultsOf(records)]).toEqual([0, Array(2).fill(undisturbed(STEPS, 2))]);
  });

  test.each([
    ['throw', 'throw error'],
    ['catch', 'await comm.close(); process.exit(1)'],
  ])('outside elastic, one loss uses one restart, though the survivors %s its error and end', async (_, onError) => {
    const plain = script(`
      const comm = await tutti.init();
      await comm.barrier();
      const restarts = Number(process.env.TUTTI_RESTARTS ?? 0);
      if (restarts < 2 && comm.rank === restarts) await sleep(50).then(() => process.exit(9));
      try { await comm.barrier(); } catch (error) { ${onError}; }
      console.log(JSON.stringify({ restarts, size: comm.size }));
      await comm.close();`);
    const { status, records, stderr } = await tutti(
      ['run', '-n', 4, '--mode', mode, '--max-restarts', 2, plain],
      ON_CPU,
    ).done;
    expect([status, records, stderr.match(RESTART).length]).toEqual([0, Array(4).fill({ restarts: 2, size: 4 }), 2]);
  });

  test('a job that loses every rank starts again, and says so', async () => {
    const { status, records, stderr } = await heal(['--mode', mode, '--max-restarts', 3], 3, ['5:0', '5:1', '5:2']);
    expect([status, resultsOf(records)]).toEqual([0, Array(3).fill(undisturbed(STEPS, 3))]);
    expect(stderr.match(/the job starts again from the beginning/g)).toHaveLength(1);
  });
});

test('once no restart is left, a loss ends the job', async () => {
  const { status, stderr } = await heal(['--max-restarts', 1], 3, ['3:0', '9:0']);
  expect([status, stderr]).toEqual([9, expect.stringContaining('No restart is left (--max-restarts).')]);
});

/** `options` and `body` are code. The state is a count of steps. */
const job = (body, options = '') =>
  script(`
    let state = { step: 0 }, runs = 0;
    const say = (record) => console.log(JSON.stringify(record));
    const result = await tutti.elastic({ save: () => state, restore: (saved) => (state = saved), ${options} }, async (comm, commit) => {
      runs++;
      ${body}
    });
    say({ result, runs });`);

test("the body's own error ends every rank, and none is replaced", async () => {
  const body = `await commit(); if (comm.rank === 1) throw new RangeError('a bug'); await comm.barrier();`;
  const { status, stderr } = await tutti(['run', '-n', 3, '--max-restarts', 5, job(body)]).done;
  expect([status, stderr]).toEqual([1, expect.stringMatching(/^RangeError.*: a bug$/m)]);
  expect(stderr).not.toContain('new rank');
});

test('a failure after the job has ended is no loss, and sets the status', async () => {
  const late = script(
    `const comm = await tutti.init(); await comm.barrier(); await comm.close(); if (comm.rank === 1) process.exit(4);`,
  );
  expect((await tutti(['run', '-n', 2, '--max-restarts', 1, late]).done).status).toBe(4);
});

test('a timeout that comes back every time ends the job', async () => {
  const body = `say({ runs }); await comm.recv(new Uint8Array(1), { from: 1 - comm.rank, timeoutMs: 50 });`;
  const { status, records, stderr } = await tutti(['run', '-n', 2, job(body)]).done;
  expect([status, records.length, stderr]).toEqual([1, 6, expect.stringContaining('ERR_TIMEOUT')]);
});

test('a commit is a copy, even of an array on the heap, and each restore gets a fresh one', async () => {
  const body = `
    if (runs === 1) {
      state = { data: comm.alloc('i32', 2).fill(7) };
      await commit();
    }
    say({ data: [...state.data] });
    state.data.fill(runs);
    await comm.barrier();
    if (comm.rank > 0 && comm.rank === comm.size - 1) process.exit(1);
    await comm.barrier();`;
  const { records } = await tutti(['run', '-n', 3, '--keep-going', job(body)]).done;
  expect(records.flatMap(({ data }) => (data ? [data] : []))).toEqual(Array(6).fill([7, 7]));
});

test('a plain node runs it as a world of one, and wrong arguments are refused', async () => {
  const { records } = await node([
    script(`
      const good = { save: () => 1, restore() {} };
      const wrong = [{ save: good.save }, { ...good, minRanks: 0 }, { ...good, join: 'maybe' }, { ...good, save: () => () => {} }];
      const errors = await Promise.all(wrong.map((options) => tutti.elastic(options, () => {}).catch(({ message }) => message)));
      console.log(JSON.stringify({ errors, size: await tutti.elastic(good, async (comm, commit) => (await commit(), comm.size)) }));`),
  ]).done;
  const errors = [
    /`restore` must be a function/,
    /`minRanks` must be an integer/,
    /`join` must be auto, .* but is 'maybe'/,
    /`save` returned cannot be cloned/,
  ];
  expect(records).toEqual([{ size: 1, errors: errors.map((pattern) => expect.stringMatching(pattern)) }]);
});

const MANIFEST = readFileSync(new URL('../../../examples/cluster/kubernetes.yaml', import.meta.url), 'utf8');

test.each(['wasm-cpu', 'ucx'])("the Kubernetes example's pods heal on %s, pod 0 among them", async (backend) => {
  if (backend === 'ucx') requires(...UCX);
  const size = Number(/TUTTI_WORLD_SIZE\s+value: '(\d+)'/.exec(MANIFEST)[1]);
  const [all, folder] = [await hosts(size), scratchFolder()];
  const env = {
    TUTTI_WORLD_SIZE: size,
    TUTTI_RENDEZVOUS: /TUTTI_RENDEZVOUS\s+value: (.*)/
      .exec(MANIFEST)[1]
      .replace(/train-(\d)\.train/g, (_, i) => all[i].address),
    TUTTI_TOKEN: 'a secret of this test',
    TUTTI_BACKEND: backend,
    UCX_TLS: 'tcp',
  };
  // After the first loss the pods have moved down, so the second is pod 2's.
  const command = [process.execPath, jobPath('healing'), STEPS, size, folder, '10:0', '20:1'];
  const pod = async (i) => {
    const outcome = await start([...all[i].enter, ...command], { ...env, JOB_COMPLETION_INDEX: i }).done;
    return outcome.signal === 'SIGKILL' ? { ...(await pod(i)), wasReplaced: true } : outcome;
  };
  const pods = await Promise.all(all.map((_, i) => pod(i)));
  expect(pods.map(({ stderr }) => stderr).join('')).toBe('');
  expect(pods.map(({ wasReplaced = false }) => wasReplaced)).toEqual([true, false, true]);
  expect(resultsOf(pods.flatMap(({ records }) => records))).toEqual(Array(size).fill(undisturbed(STEPS, size)));
});

/** Steps of that many milliseconds, in which the event loop does not turn. `act` is code that runs before each. */
const busyJob = (steps, ms, act) =>
  job(`
    say({ from: state.step, size: comm.size });
    while (state.step < ${steps}) {
      ${act};
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ${ms});
      await comm.barrier();
      state.step++;
      await commit();
    }`);
const FIRST_LIFE = 'process.env.TUTTI_RESTARTS === undefined';

test('a job that is stopped leaves nothing beside its rendezvous file', async () => {
  const folder = scratchFolder();
  const running = tutti(['run', '-n', 2, '--rendezvous', `file://${folder}/meet`, busyJob(Infinity, 1, '')], ON_CPU);
  await running.printed(2);
  expect(readdirSync(folder)).toEqual(['meet.listeners']);
  running.child.kill();
  await running.done;
  expect(readdirSync(folder)).toEqual([]);
});

// The tests from here on mostly wait, so they run at once.

test.concurrent(
  'the replacement of a lone rank joins a busy added rank at its next commit, and starts no second job',
  async () => {
    const path = busyJob(
      5,
      600,
      `if (comm.size === 2 && comm.rank === 0 && ${FIRST_LIFE} && process.argv[2]) process.kill(process.pid, 'SIGKILL'); else if (runs === 1 && !process.argv[2]) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000)`,
    );
    const [env, at] = [
      { ...ON_CPU, TUTTI_TOKEN: 'a secret of this test' },
      ['--rendezvous', `127.0.0.1:${await freePort()}`],
    ];
    const first = tutti(['run', '-n', 1, '--max-restarts', 1, ...at, path, 'dies'], env);
    await first.printed(1);
    const added = tutti(['run', '-n', 1, '--join', ...at, path], env);
    const outcomes = await Promise.all([first.done, added.done]);
    expect(outcomes.map(({ status }) => status)).toEqual([0, 0]);
    const [start, grown, healed] = outcomes[0].records;
    expect([start, grown.size, healed.size]).toEqual([{ from: 0, size: 1 }, 2, 2]);
    expect(Math.min(grown.from, healed.from)).toBeGreaterThan(0);
    expect(grown.from).toBeLessThan(4);
  },
);

test.concurrent.each(['threads', 'processes'])(
  'among %s, a replacement that times out leaves the job running',
  async (mode) => {
    const path = busyJob(
      1,
      2000,
      `if (comm.size === 2 && comm.rank === 0 && runs === 1 && ${FIRST_LIFE}) process.exit(9); await comm.barrier()`,
    );
    const flags = ['-n', 2, '--mode', mode, '--max-restarts', 1];
    const { status, stderr } = await tutti(['run', ...flags, path], { ...ON_CPU, TUTTI_JOIN_TIMEOUT_MS: 1000 }).done;
    expect([status, stderr]).toEqual([
      0,
      expect.stringContaining('The job is still running, so a new rank tries again.'),
    ]);
  },
);

test.concurrent('a rank that exits with 0 in the middle has not finished the job', async () => {
  const path = busyJob(
    9,
    0,
    `if (comm.size === 2 && comm.rank === 1) process.exit(0); if (state.step === 5) process.exit(9)`,
  );
  const { status } = await tutti(['run', '-n', 2, '--max-restarts', 1, path], { TUTTI_JOIN_TIMEOUT_MS: 1000 }).done;
  expect(status).toBe(1);
});

test.concurrent('a rank that hangs for good is ended once the others have finished', async () => {
  const path = busyJob(
    2,
    0,
    `if (comm.size === 3 && comm.rank === 2) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)`,
  );
  const flags = ['-n', 3, '--mode', 'processes', '--max-restarts', 1, '--grace', 0.2];
  const { status, stderr } = await tutti(['run', ...flags, path], { ...ON_CPU, TUTTI_TIMEOUT_MS: 500 }).done;
  expect([status, stderr]).toEqual([
    0,
    expect.stringContaining('killed rank 2, which the others have finished without.'),
  ]);
});

test.concurrent(
  'a rank that hangs is left out, even where the others wait on a communicator of their own, and then ends',
  async () => {
    const body = `
    const part = await comm.dup();
    for (; state.step < 4; state.step++, await commit()) {
      if (comm.size === 3 && comm.rank === 2 && state.step === 2) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3000);
      part.recv(new Uint8Array(1), { from: 'any' });
      await part.barrier().catch((cause) => { throw new Error('wrapped by a library', { cause }); });
    }
    return comm.size;`;
    const { records, stderr } = await tutti(['run', '-n', 3, '--keep-going', job(body, 'timeoutMs: 500')]).done;
    expect(records).toEqual(Array(2).fill({ result: 2, runs: 2 }));
    expect(stderr).toMatch(/ERR_NO_QUORUM: rank 2 cannot go on/);
  },
);

test.concurrent('the wait for minRanks ends with an error on every rank', async () => {
  const { status, stderr } = await heal(['--keep-going'], 3, ['3:0'], { TUTTI_JOIN_TIMEOUT_MS: 1500 });
  expect(status).toBe(9);
  expect(stderr).toMatch(/ERR_RENDEZVOUS: elastic: the job has 2 of the 3 ranks that `minRanks` asks for/);
  expect(stderr).toMatch(/failed with the same error/);
});

describe.concurrent.each(['threads', 'processes'])('among %s', (mode) => {
  test('a replacement may take longer than `timeoutMs` to load and to restore', async () => {
    const slow = script(`
      const isNew = process.env.TUTTI_RESTARTS !== undefined;
      const block = () => isNew && Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200);
      let step = 0;
      block();
      await tutti.elastic({ save: () => step, restore: (saved) => (block(), (step = saved)), minRanks: 3, timeoutMs: 400 }, async (comm, commit) => {
        console.log(JSON.stringify({ from: step }));
        for (; step < 4; step++, await commit()) {
          await comm.barrier();
          if (step === 2 && process.env.TUTTI_RANK === '1' && !isNew) process.exit(9);
        }
      });`);
    const { status, records, stderr } = await tutti(['run', '-n', 3, '--mode', mode, '--max-restarts', 1, slow], ON_CPU)
      .done;
    expect([status, records.length, stderr.replace(RESTART, '')]).toEqual([0, 6, '']);
  });

  test("a program may run one job after another, though a fast rank finds a slow one's last job still open", async () => {
    const twice = script(`
      const sizes = [];
      for (let i = 0; i < 3; i++) {
        const comm = await tutti.init({ join: 'auto' });
        sizes.push(await comm.allReduce(1));
        await sleep(300 * (comm.rank % 2));
        await comm.close();
      }
      console.log(JSON.stringify({ sizes }));`);
    const { records, stderr } = await tutti(['run', '-n', 3, '--mode', mode, twice], ON_CPU).done;
    expect([records, stderr]).toEqual([Array(3).fill({ sizes: [3, 3, 3] }), '']);
  });
});
