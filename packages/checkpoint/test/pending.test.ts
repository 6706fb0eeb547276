// What happens while a save or a load is under way: slow disks, signals, changed arrays, and the order of flushes.
import fs, { readlinkSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { basename, join, relative } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { loadCheckpoint, saveCheckpoint, sharded } from '@tutti/checkpoint';
import { expect, onTestFinished, test, vi } from 'vitest';
import { scratchFolder } from '../../../tools/conformance/harness/processes.js';
import { sameBytes, sequence } from './cells.js';
import { errorOf, MIB, namesIn, onFiles, onRanks } from './world.js';

const pathOf = (file) => readlinkSync(`/proc/self/fd/${file.fd}`);
const isOfRank1 = (file) => basename(pathOf(file)) === 'rank-1.safetensors';

/** Holds up a method on rank 1's file. `reached` resolves when it is first called. */
function holdUp(method) {
  let reach, release;
  const [reached, released] = [
    new Promise((resolve) => (reach = resolve)),
    new Promise((resolve) => (release = resolve)),
  ];
  onFiles(method, async (run, file) => {
    if (isOfRank1(file)) await (reach(), released);
    return run();
  });
  onTestFinished(() => release());
  return { reached, release };
}

const stepIn = async (folder) => (await onRanks(1, (comm) => loadCheckpoint(comm, folder)))[0].step;

async function folderWithStep1() {
  const folder = scratchFolder();
  await onRanks(2, (comm) => saveCheckpoint(comm, folder, { step: 1, part: sharded(sequence(Int32Array, MIB)) }));
  return folder;
}

test('files are flushed before their folder, that before the rename, and the rename before anything is deleted', async () => {
  const root = fs.realpathSync(scratchFolder());
  const events = [];
  const nameOf = (path) => relative(root, path).replace(/-[\da-f-]{36,}/, '');
  onFiles('sync', async (run, file) => void (await run(), events.push(`sync ${nameOf(pathOf(file))}`)));
  const { rename } = fs.promises;
  fs.promises.rename = (from, to) => (events.push(`rename ${nameOf(from)} ${nameOf(to)}`), rename(from, to));
  syncBuiltinESMExports();
  onTestFinished(() => ((fs.promises.rename = rename), syncBuiltinESMExports()));
  await onRanks(2, async (comm) => {
    for (const step of [1, 2]) await saveCheckpoint(comm, join(root, 'a/b'), { step }, { keep: 1 });
  });
  const save = (number) => [
    ...Array(2).fill(expect.stringMatching(/^sync a\/b\/\.saving\/rank-[01]\.safetensors$/)),
    'sync a/b/.saving/index.json',
    'sync a/b/.saving',
    `rename a/b/.saving a/b/checkpoint-00000${number}`,
    'sync a/b',
  ];
  expect(events).toEqual(['sync a', 'sync ', ...save(1), ...save(2), 'rename a/b/checkpoint-000001 a/b/.removing']);
});

test.each(['write', 'datasync', 'sync'])(
  "an error of %s on one rank is every rank's, and spoils nothing",
  async (method) => {
    const folder = await folderWithStep1();
    const broken = Object.assign(new Error('EIO: i/o error'), { code: 'EIO' });
    onFiles(method, (run, file) => (isOfRank1(file) ? Promise.reject(broken) : run()));
    await onRanks(3, async (comm) => {
      const error = await errorOf(
        saveCheckpoint(comm, folder, { step: 2, part: sharded(new Uint8Array(comm.rank === 1 ? 40 * MIB : 1)) }),
      );
      expect(error).toMatchObject({
        code: 'ERR_CHECKPOINT',
        ranks: [1],
        message: expect.stringContaining(`rank 1 cannot use ${folder}: EIO`),
      });
      expect([error.cause, await comm.allReduce(1)]).toEqual([comm.rank === 1 ? broken : undefined, 3]);
    });
    expect([namesIn(folder), await stepIn(folder)]).toEqual([['checkpoint-000001'], 1]);
  },
);

test('a disk that takes and gives only some bytes at a time loses none', async () => {
  onFiles('write', (run, _, bytes, at, length, position) => run(bytes, at, Math.min(length, 100_001), position));
  onFiles('readv', (run, _, buffers, position) => run([buffers[0].subarray(0, 70_001)], position));
  const folder = await folderWithStep1();
  await onRanks(2, async (comm) =>
    expect(sameBytes((await loadCheckpoint(comm, folder)).part, sequence(Int32Array, MIB))).toBe(true),
  );
});

test('a disk that is slower than timeoutMs is not a lost rank, and other calls go on meanwhile', async () => {
  const folder = await folderWithStep1();
  const { reached, release } = holdUp('sync');
  await onRanks(2, async (comm) => {
    const saving = saveCheckpoint(comm, folder, { step: 2 }, { timeoutMs: 2000 });
    await reached;
    expect(await comm.allReduce(1)).toBe(2);
    await sleep(3000);
    release();
    await saving;
  });
  expect(await stepIn(folder)).toBe(2);
});

test('a disk that never answers is named after diskTimeoutMs, and the communicator goes on', async () => {
  const folder = await folderWithStep1();
  holdUp('readv');
  await onRanks(2, async (comm) => {
    const { code, message } = await errorOf(
      loadCheckpoint(comm, folder, {}, { diskTimeoutMs: comm.rank === 1 ? 1500 : 60_000 }),
    );
    expect([code, message]).toEqual(['ERR_CHECKPOINT', expect.stringContaining('has not answered rank 1 for 1500 ms')]);
    expect(await comm.allReduce(1)).toBe(2);
  });
});

test('a rank that never calls is timed out, and one that makes another call is a mismatch', async () => {
  const folder = scratchFolder();
  const [late] = await onRanks(
    2,
    (comm) => comm.rank === 0 && errorOf(saveCheckpoint(comm, folder, {}, { timeoutMs: 200 })),
  );
  expect(late).toMatchObject({
    code: 'ERR_TIMEOUT',
    ranks: [1],
    message: expect.stringContaining('saveCheckpoint(keep 2)'),
  });
  const [other] = await onRanks(2, (comm) =>
    errorOf(comm.rank === 0 ? saveCheckpoint(comm, folder, {}) : loadCheckpoint(comm, folder)),
  );
  expect([other.code, namesIn(folder)]).toEqual(['ERR_MISMATCH', []]);
});

test.each(['a signal', 'abort'])('%s ends a save on every rank, without waiting for the disk', async (how) => {
  const folder = await folderWithStep1();
  const { reached, release } = holdUp('write');
  await onRanks(3, async (comm) => {
    const controller = new AbortController();
    const saving = errorOf(saveCheckpoint(comm, folder, { step: 2 }, { signal: controller.signal }));
    await reached;
    if (comm.rank === 2) (how === 'abort' ? comm : controller).abort('enough');
    expect(await saving).toMatchObject({ code: 'ERR_ABORTED', ranks: [2] });
    expect(comm.error.code).toBe('ERR_ABORTED');
  });
  release();
  expect(await stepIn(folder)).toBe(1);
  await onRanks(2, (comm) => saveCheckpoint(comm, folder, { step: 3 }));
  expect(namesIn(folder)).toEqual(['checkpoint-000001', 'checkpoint-000002']);
});

test('a save that is cancelled during its rename publishes all of the checkpoint or none', async () => {
  const folder = await folderWithStep1();
  const controller = new AbortController();
  const { rename, unlink } = fs.promises;
  let publish, published;
  // The rename takes effect just after the cancelled save has deleted its first file.
  fs.promises.rename = (from, to) => {
    if (basename(to) !== 'checkpoint-000002') return rename(from, to);
    controller.abort();
    return (published = new Promise((resolve) => (publish = resolve)).then(() => rename(from, to)));
  };
  fs.promises.unlink = (path) => unlink(path).then(() => (publish(), published.catch(() => undefined)));
  syncBuiltinESMExports();
  onTestFinished(() => (Object.assign(fs.promises, { rename, unlink }), syncBuiltinESMExports()));
  await onRanks(2, (comm) => errorOf(saveCheckpoint(comm, folder, { step: 2 }, { signal: controller.signal })));
  await published.catch(() => undefined);
  expect(await stepIn(folder)).toBe(1);
});

test('a signal that has fired saves nothing', async () => {
  const folder = scratchFolder();
  const errors = await onRanks(2, (comm) => errorOf(saveCheckpoint(comm, folder, {}, { signal: AbortSignal.abort() })));
  expect([errors.map(({ code }) => code), namesIn(folder)]).toEqual([['ERR_ABORTED', 'ERR_ABORTED'], []]);
});

test('nothing writes the arrays of a cancelled load', async () => {
  const folder = await folderWithStep1();
  const part = new Int32Array(MIB);
  const controller = new AbortController();
  let release, hasRead;
  const released = new Promise((resolve) => (release = resolve));
  onFiles('readv', async (run, file, _, position) => {
    if (position === 0 || !isOfRank1(file)) return run();
    controller.abort();
    await released;
    return run().finally(() => (hasRead = true));
  });
  await onRanks(2, (comm) =>
    errorOf(
      loadCheckpoint(comm, folder, comm.rank === 1 ? { part: sharded(part) } : { part: sharded(new Int32Array(MIB)) }, {
        signal: controller.signal,
      }),
    ),
  );
  release();
  await vi.waitUntil(() => hasRead, { timeout: 60_000 });
  expect(part.every((cell) => cell === 0)).toBe(true);
});

test.each([
  ['changed at once', false, (part) => part[part.length - 1]++],
  ['changed halfway', true, (part) => part[part.length - 1]++],
  ['transferred halfway', true, (part) => structuredClone(part, { transfer: [part.buffer] })],
])('an array that is %s fails the save, and the checkpoint before stays', async (_, waits, spoil) => {
  const folder = await folderWithStep1();
  const { reached, release } = holdUp('write');
  await onRanks(2, async (comm) => {
    const part = sequence(Int32Array, 2 * MIB);
    const saving = errorOf(saveCheckpoint(comm, folder, { step: 2, part: sharded(part) }));
    if (waits) await reached;
    if (comm.rank === 1) {
      spoil(part);
      release();
    }
    expect(await saving).toMatchObject({
      code: 'ERR_BUFFER_BUSY',
      ranks: [1],
      message: expect.stringContaining('`part` changed while'),
    });
    expect(await comm.allReduce(1)).toBe(2);
  });
  expect([namesIn(folder), await stepIn(folder)]).toEqual([['checkpoint-000001'], 1]);
});

test('the arrays of a pending save are busy, and its other values are those at the call', async () => {
  const folder = scratchFolder();
  await onRanks(2, async (comm) => {
    const state = { step: 1, weights: comm.alloc('f32', 10), field: await comm.grid('f32', [8], { ghosts: 1 }) };
    const saving = saveCheckpoint(comm, folder, state);
    state.step++;
    for (const use of [() => comm.allReduce(state.weights), () => comm.free(state.weights), () => state.field.close()])
      expect(use).toThrow('a pending saveCheckpoint(keep 2) still reads');
    await saving;
    await comm.allReduce(state.weights);
    expect((await loadCheckpoint(comm, folder, { field: state.field })).step).toBe(1);
  });
});

test('saves that are not awaited happen in order, and close waits for them', async () => {
  const folder = scratchFolder();
  await onRanks(2, async (comm) => {
    const field = await comm.grid('f32', [MIB]);
    for (const step of [1, 2, 3]) void saveCheckpoint(comm, folder, { step, field });
    await comm.close();
    expect(namesIn(folder)).toEqual(['checkpoint-000002', 'checkpoint-000003']);
  });
  expect(await onRanks(1, (comm) => loadCheckpoint(comm, folder, {}, { omit: ['field'] }))).toEqual([{ step: 3 }]);
});
