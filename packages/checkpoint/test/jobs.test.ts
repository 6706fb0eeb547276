// Several jobs at one folder, and `elastic` with a checkpoint. Each job is a program of its own.
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkpointAt, loadCheckpoint, saveCheckpoint } from '@tutti/checkpoint';
import { elastic } from '@tutti/core';
import { expect, test, vi } from 'vitest';
import { scratchFolder, script, tutti } from '../../../tools/conformance/harness/processes.js';
import { errorOf, indexOf, namesIn, onRanks } from './world.js';

const PACKAGE = new URL('../dist/index.js', import.meta.url);
const program = (body) =>
  script(`import fs from 'node:fs'; import { checkpointAt, loadCheckpoint, saveCheckpoint } from '${PACKAGE}';
    const { FOLDER: folder } = process.env;
    const print = (record) => console.log(JSON.stringify(record));
    ${body}`);
const run = (size, path, folder, env = {}, flags = [], args = []) =>
  tutti(['run', '-n', size, ...flags, path, ...args], { TUTTI_BACKEND: 'wasm-cpu', FOLDER: folder, ...env });
const HEALING = ['--mode', 'processes', '--max-restarts', 3];
const stateIn = async (folder) => (await onRanks(1, (comm) => loadCheckpoint(comm, folder)))[0];

async function savedByAnother(folder) {
  const path = program(
    `const comm = await tutti.init(); await saveCheckpoint(comm, folder, { by: 'another' }); await comm.close();`,
  );
  expect((await run(1, path, folder).done).status).toBe(0);
  return join(folder, 'checkpoint-000001');
}

test("another job's folder is not written over, until its checkpoint has been loaded", async () => {
  const folder = scratchFolder();
  const theirs = await savedByAnother(folder);
  await onRanks(2, async (comm) => {
    expect((await errorOf(saveCheckpoint(comm, folder, {}))).message).toContain(`${theirs} is another job's`);
    expect(namesIn(folder)).toEqual(['checkpoint-000001']);
    await loadCheckpoint(comm, folder);
    await saveCheckpoint(comm, folder, {}, { keep: 1 });
  });
  expect(namesIn(folder)).toEqual(['checkpoint-000002']);
});

test("pruning leaves other jobs' checkpoints, links and the user's files", async () => {
  const folder = scratchFolder();
  const theirs = await savedByAnother(scratchFolder());
  const at = (...names) => join(folder, ...names);
  await onRanks(1, async (comm) => {
    const save = (keep) => saveCheckpoint(comm, folder, {}, { keep });
    for (let i = 0; i < 3; i++) await save(Infinity);
    const kept = join(scratchFolder(), 'kept');
    cpSync(at('checkpoint-000001'), kept, { recursive: true });
    symlinkSync(kept, at('checkpoint-0000001'));
    cpSync(theirs, at('checkpoint-000000'), { recursive: true });
    for (const name of ['checkpoint-12', '.saving-mine', 'checkpoint-0000000']) mkdirSync(at(name));
    for (const name of [
      'notes.txt',
      'checkpoint-000002/notes.txt',
      '.saving-mine/index.json',
      'checkpoint-0000000/index.json',
    ])
      writeFileSync(at(name), 'mine');
    await save(1);
    await save(1);
    expect([namesIn(kept), namesIn(at('checkpoint-000000'))]).toEqual(
      Array(2).fill(['index.json', 'rank-0.safetensors']),
    );
  });
  const left = ['.saving-mine', 'checkpoint-000000', 'checkpoint-0000000', 'checkpoint-0000001', 'checkpoint-000002'];
  expect(namesIn(folder)).toEqual([...left, 'checkpoint-000005', 'checkpoint-12', 'notes.txt']);
  expect([namesIn(at('checkpoint-000002')), namesIn(at('.saving-mine'))]).toEqual([['notes.txt'], ['index.json']]);
});

test('of two jobs that save at once, one is refused and the other keeps the folder', async () => {
  const [folder, meeting] = [scratchFolder(), scratchFolder()];
  const path = program(`const comm = await tutti.init();
    const by = process.env.BY;
    await loadCheckpoint(comm, folder);
    fs.writeFileSync('${meeting}/' + by, '');
    while (fs.readdirSync('${meeting}').length < 2) await sleep(1);
    let error;
    try {
      for (let step = 1; step <= 20; step++) await saveCheckpoint(comm, folder, { by, step, data: new Uint8Array(2 ** 20) });
    } catch ({ message }) { error = message; }
    if (comm.rank === 0) print({ by, error });
    await comm.close();`);
  const outcomes = await Promise.all(['a', 'b'].map((BY) => run(2, path, folder, { BY }).done));
  const [winner, loser] = outcomes
    .map(({ records }) => records[0])
    .sort((a, b) => Number('error' in a) - Number('error' in b));
  expect([winner.error, loser.error]).toEqual([undefined, expect.stringMatching(/^ERR_CHECKPOINT: .*another job/)]);
  expect(await stateIn(folder)).toMatchObject({ by: winner.by, step: 20 });
  expect(namesIn(folder)).toEqual(['checkpoint-000019', 'checkpoint-000020']);
});

/** A job of 60 steps, whose total does not depend on the number of ranks. `hook` runs after each commit. */
const counting = (hook = '', store = 'checkpointAt(folder, { everyMs: 0, job: process.env.NAME })', setUp = '') =>
  program(`let state = { step: 0, total: new Float64Array(3) };
    ${setUp}
    const restarts = Number(process.env.TUTTI_RESTARTS ?? 0);
    const saved = () => Number(fs.readdirSync(folder).filter((name) => name[0] !== '.').sort().at(-1)?.slice(-6) ?? 0);
    const options = { save: () => state, restore: (got) => (state = got), minRanks: Number(process.env.TUTTI_WORLD_SIZE) };
    await tutti.elastic({ ...options, checkpoint: ${store} }, async (comm, commit) => {
      const starts = await comm.allGather(state.step);
      if (comm.rank === 0) print({ from: [...starts] });
      while (state.step < 60) {
        state.total[state.step % 3] += await comm.allReduce(Math.sin(state.step), { op: 'max' });
        state.step++;
        await commit();
        ${hook}
      }
    });`);

function finalState() {
  const total = new Float64Array(3);
  for (let step = 0; step < 60; step++) total[step % 3] += Math.sin(step);
  return { step: 60, total };
}

/** Waits, in a hook, until some commit is on disk. */
const UNTIL_SAVED = 'while (saved() === 0) await sleep(5); await comm.barrier();';

test('an elastic job that has lost every rank goes on from the disk, on another number of ranks', async () => {
  const folder = scratchFolder();
  const path = counting(
    `if (state.step === 20 && comm.size === 2) { ${UNTIL_SAVED} process.kill(process.pid, 'SIGKILL'); }`,
  );
  expect((await run(2, path, folder).done).signal).toBe('SIGKILL');
  const { step } = await stateIn(folder);
  const { status, stderr, records } = await run(3, path, folder).done;
  expect([status, stderr, records, step > 0]).toEqual([0, '', [{ from: [step, step, step] }], true]);
  expect([await stateIn(folder), namesIn(folder).length]).toEqual([finalState(), 2]);
});

test.each([
  ['the rank that writes', 'comm.rank === 0'],
  ['every rank', 'true'],
])('the launcher replaces %s, and the job goes on writing', async (_, isVictim) => {
  const folder = scratchFolder();
  const path = counting(`if (state.step === 20 && (await comm.allReduce(restarts)) === 0) {
    ${UNTIL_SAVED} if (${isVictim}) process.kill(process.pid, 'SIGKILL'); }`);
  const { status, stderr, records } = await run(2, path, folder, {}, HEALING).done;
  expect([status, records.at(-1).from[0] > 0], stderr).toEqual([0, true]);
  expect([await stateIn(folder), namesIn(folder).length]).toEqual([finalState(), 2]);
});

test('with a long everyMs only the last commit is written, and a rank without the option gets it too', async () => {
  const folder = scratchFolder();
  const path = counting(
    '',
    "process.env.TUTTI_RANK === '0' ? undefined : checkpointAt(folder, { everyMs: 3_600_000 })",
  );
  expect((await run(3, path, folder).done).records).toEqual([{ from: [0, 0, 0] }]);
  expect((await run(3, path, folder).done).records).toEqual([{ from: [60, 60, 60] }]);
  expect([await stateIn(folder), namesIn(folder)]).toEqual([finalState(), ['checkpoint-000001']]);
});

test('commits go on while the disk hangs, and the last is written once it answers', async () => {
  const folder = scratchFolder();
  const hang = `const file = await fs.promises.open(folder); const files = Object.getPrototypeOf(file); await file.close();
    const { sync } = files; files.sync = async function () { while (state.step < 60) await sleep(5); return sync.call(this); };`;
  const { status, stderr } = await run(2, counting(`if (state.step === 1) { ${hang} }`), folder).done;
  expect([status, stderr, await stateIn(folder)]).toEqual([0, '', finalState()]);
});

test('a write that fails is a warning, and a later commit is written', async () => {
  const folder = scratchFolder();
  const fail = `const file = await fs.promises.open(folder); const files = Object.getPrototypeOf(file); await file.close();
    const { write } = files; files.write = async () => { files.write = write; throw new Error('ENOSPC: no space left'); };`;
  const { status, stderr } = await run(1, counting('', undefined, fail), folder).done;
  expect([status, stderr]).toEqual([
    0,
    expect.stringMatching(/ENOSPC.*The commit is not on disk, and the job goes on/),
  ]);
  expect(await stateIn(folder)).toEqual(finalState());
});

test("elastic refuses another job's folder, unless it is given that job's name", async () => {
  const [folder, path] = [scratchFolder(), counting()];
  await run(1, path, folder, {}, [], ['--rate', 'secret']).done;
  const before = namesIn(folder);
  const { job } = indexOf(join(folder, before.at(-1)));
  for (const [other, args] of [
    [path, ['--rate', 'other']],
    [counting(), ['--rate', 'secret']],
  ]) {
    const { status, stderr, records } = await run(2, other, folder, {}, [], args).done;
    expect([status, records, stderr]).toEqual([
      1,
      [],
      expect.stringContaining(`is another job's. That one is named "${job}"`),
    ]);
  }
  expect([namesIn(folder), job.includes('secret')]).toEqual([before, false]);
  expect((await run(1, path, folder, { NAME: job }).done).records).toEqual([{ from: [60] }]);
});

test('an elastic job ends if another takes its folder', async () => {
  const folder = scratchFolder();
  const path = counting('state.step = 1; await sleep(5);', 'checkpointAt(folder, { everyMs: 20, keep: Infinity })');
  const { done } = run(2, path, folder);
  await vi.waitUntil(() => existsSync(join(folder, 'checkpoint-000001')), { timeout: 60_000 });
  const theirs = await savedByAnother(scratchFolder());
  symlinkSync(theirs, join(folder, 'checkpoint-900000'));
  const { status, stderr } = await done;
  expect([status, stderr]).toEqual([1, expect.stringContaining("checkpoint-900000 is another job's")]);
  expect(await stateIn(folder)).toEqual({ by: 'another' });
});

test('elastic does not start afresh over a damaged checkpoint, or without a common folder', async () => {
  const [folder, path] = [scratchFolder(), counting('await sleep(2);')];
  await run(1, path, folder).done;
  const [older, newest] = namesIn(folder).map((name) => join(folder, name));
  truncateSync(join(newest, 'rank-0.safetensors'), 9);
  const damaged = await run(2, path, folder).done;
  expect([damaged.status, damaged.records]).toEqual([1, []]);
  expect(damaged.stderr).toMatch(
    new RegExp(`${newest}/rank-0.safetensors has been cut short.* whole checkpoint is ${older}`),
  );
  expect(readFileSync(join(newest, 'rank-0.safetensors')).length).toBe(9);
  const apart = await run(2, counting('', 'checkpointAt(folder + "/" + process.env.TUTTI_RANK)'), scratchFolder()).done;
  expect([apart.status, apart.records, apart.stderr]).toEqual([
    1,
    [],
    expect.stringContaining('do not see the same folder'),
  ]);
});

test('a commit that differs by rank ends the job, and is not written', async () => {
  const folder = scratchFolder();
  const path = counting(
    'if (state.step === 30) state.total[0] += comm.rank;',
    'checkpointAt(folder, { everyMs: Infinity })',
  );
  const { status, stderr } = await run(2, path, folder).done;
  expect([status, stderr]).toEqual([1, expect.stringContaining('`total` differs between rank 0 and rank 1')]);
  expect(namesIn(folder)).toEqual([]);
});

test('a job that has fallen behind does not delete the draft of the one that is ahead', async () => {
  const folder = scratchFolder();
  const [own, ahead] = [1, 2].map((number) => `.saving-${number}-${crypto.randomUUID()}`);
  for (const name of [own, ahead]) mkdirSync(join(folder, name));
  await onRanks(1, (comm) => saveCheckpoint(comm, folder, {}));
  expect(namesIn(folder)).toEqual([ahead, 'checkpoint-000001']);
});

test('wrong options of checkpointAt and elastic are refused', async () => {
  expect(() => checkpointAt('a', { everyMs: '1s' })).toThrow('`everyMs` must be a number');
  expect(() => checkpointAt('a', { every: 1 })).toThrow('there is no option `every`');
  expect(() => checkpointAt(undefined)).toThrow('`folder` must be a path');
  const options = { save: () => 0, restore() {}, checkpoint: 'runs/a' };
  await expect(elastic(options, () => 0)).rejects.toThrow('`checkpoint` must be what checkpointAt returns');
});

test.each([
  ['killed', 'SIGKILL', 'ERR_PEER_LOST'],
  ['paused', 'SIGSTOP', 'ERR_TIMEOUT'],
])('a rank that is %s during a save over TCP is named, and the survivors save again', async (_, signal, code) => {
  const folder = scratchFolder();
  const path = program(`let comm = await tutti.init();
    const pids = await comm.allGather(process.pid);
    await saveCheckpoint(comm, folder, { step: 1 });
    const file = await fs.promises.open(folder);
    if (comm.rank === 1) Object.getPrototypeOf(file).sync = () => process.kill(process.pid, '${signal}');
    await file.close();
    const error = await saveCheckpoint(comm, folder, { step: 2 }, { timeoutMs: ${signal === 'SIGSTOP' ? 4000 : 60_000} }).catch((thrown) => thrown);
    if (comm.rank === 0 && '${signal}' === 'SIGSTOP') process.kill(pids[1], 'SIGKILL');
    const survivors = await comm.shrink();
    print({ code: error.code, ranks: error.ranks, step: (await loadCheckpoint(survivors, folder)).step });
    await saveCheckpoint(survivors, folder, { step: 3 });
    await Promise.all([comm.close(), survivors.close()]);`);
  const { records, stderr } = await run(3, path, folder, { TUTTI_SHARED_HEAP: '0' }, [
    '--mode',
    'processes',
    '--keep-going',
  ]).done;
  expect(records, stderr).toEqual(Array(2).fill({ code, ranks: [1], step: 1 }));
  expect([await stateIn(folder), namesIn(folder)]).toEqual([{ step: 3 }, ['checkpoint-000001', 'checkpoint-000002']]);
});
