import { cpSync, mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadCheckpoint, saveCheckpoint, sharded } from '@tutti/checkpoint';
import { expect, test } from 'vitest';
import xxhash from 'xxhash-wasm';
import { scratchFolder } from '../../../tools/conformance/harness/processes.js';
import { sequence } from './cells.js';
import { change, errorOf, indexOf, MIB, namesIn, onFiles, onRanks } from './world.js';

const { h64ToString } = await xxhash();
const [INDEX, FILE] = ['index.json', 'rank-1.safetensors'];

/** Saves steps 1 to 3 on two ranks, and gives their paths. */
async function saveThree(folder, length = MIB / 3) {
  const [paths] = await onRanks(2, async (comm) => {
    const saved = [];
    for (const step of [1, 2, 3])
      saved.push(
        await saveCheckpoint(comm, folder, { step, part: sharded(sequence(Float32Array, length, step)) }, { keep: 3 }),
      );
    return saved;
  });
  return paths;
}

/** Edits an index, and gives it the right checksum again. */
const forge = (edit) => (path) =>
  change(path, (bytes) => {
    const index = JSON.parse(bytes);
    delete index.checksum;
    edit(index);
    return JSON.stringify({ ...index, checksum: h64ToString(JSON.stringify(index)) });
  });

const flip = (at) => (path) => change(path, (bytes) => void (bytes[at < 0 ? bytes.length + at : at] ^= 1));

/** The link leads to the very same bytes, so only its being a link is wrong. */
function linkOutside(path) {
  const outside = join(scratchFolder(), 'outside');
  renameSync(path, outside);
  symlinkSync(outside, path);
}

const OUTSIDE = "which is not a rank's file in the checkpoint's own folder";

test.each([
  ['a missing file', FILE, rmSync, 'is missing'],
  ['a truncated file', FILE, (path) => truncateSync(path, MIB), `has been cut short: it has ${MIB} bytes`],
  ['an empty file', FILE, (path) => truncateSync(path, 0), 'has been cut short'],
  ['a longer file', FILE, (path) => writeFileSync(path, 'x', { flag: 'a' }), 'has been altered: it has'],
  ['an altered header', FILE, flip(20), 'has been altered: the checksum of its header'],
  ['an altered last byte', FILE, flip(-1), 'has been altered: the checksum of `part`'],
  [
    'a file of an older checkpoint',
    FILE,
    (path) => cpSync(path.replace('-000003', '-000002'), path),
    'has been altered',
  ],
  ['a link in place of a file', FILE, linkOutside, 'is a symbolic link'],
  ['a folder in place of a file', FILE, (path) => (rmSync(path), mkdirSync(path)), 'is not a file'],
  ['a missing index', INDEX, rmSync, 'is missing'],
  ['a truncated index', INDEX, (path) => truncateSync(path, 300), 'has been cut short or altered'],
  ['an index of null', INDEX, (path) => writeFileSync(path, 'null'), 'has been cut short or altered'],
  [
    'an altered value',
    INDEX,
    (path) => change(path, (bytes) => String(bytes).replace('"step",3', '"step",4')),
    'its checksum is wrong',
  ],
  ['a link in place of the index', INDEX, linkOutside, 'is a symbolic link'],
  ["another program's index", INDEX, (path) => writeFileSync(path, '{}'), 'is not the index of a checkpoint'],
  [
    'a later version',
    INDEX,
    forge((index) => Object.assign(index, { version: 2, files: 0 })),
    'has version 2 of the format',
  ],
  ['a relative path', INDEX, forge((index) => (index.files[1].name = `../checkpoint-000002/${FILE}`)), OUTSIDE],
  ['an absolute path', INDEX, forge((index) => (index.arrays[0].parts[0].file = join(scratchFolder(), FILE))), OUTSIDE],
  ['a path of Windows', INDEX, forge((index) => (index.files[0].name = `..\\${FILE}`)), OUTSIDE],
  ['a part left out', INDEX, forge((index) => index.arrays[0].parts.pop()), 'does not describe all of `part`'],
])('%s is named, with the newest whole checkpoint', async (_, name, damage, text) => {
  const folder = scratchFolder();
  const paths = await saveThree(folder);
  damage(join(paths[2], name));
  await onRanks(3, async (comm) => {
    const { code, message } = await errorOf(loadCheckpoint(comm, folder));
    expect(code).toBe('ERR_CHECKPOINT');
    for (const part of [
      `loadCheckpoint: ${join(paths[2], name)} `,
      text,
      `The newest whole checkpoint is ${paths[1]}.`,
    ])
      expect(message).toContain(part);
    expect((await loadCheckpoint(comm, paths[1])).step).toBe(2);
    await saveCheckpoint(comm, folder, { step: 4 });
    expect(await loadCheckpoint(comm, folder)).toEqual({ step: 4 });
  });
});

test('older checkpoints are read in full before one is called whole', async () => {
  const folder = scratchFolder();
  const paths = await saveThree(folder);
  const messageAfter = async (path) => {
    flip(-9)(join(path, FILE));
    return (await onRanks(1, (comm) => errorOf(loadCheckpoint(comm, folder))))[0].message;
  };
  await messageAfter(paths[2]);
  expect(await messageAfter(paths[1])).toContain(`The newest whole checkpoint is ${paths[0]}.`);
  expect(await messageAfter(paths[0])).toContain(`There is no whole checkpoint in ${folder}.`);
});

test('no changed byte of a file goes unnoticed', async () => {
  const [, , path] = await saveThree(scratchFolder(), 2);
  await onRanks(1, async (comm) => {
    const alone = join(scratchFolder(), 'best');
    cpSync(path, alone, { recursive: true });
    for (const [name, stride] of [
      [FILE, 1],
      [INDEX, 7],
    ])
      for (let at = 0; at < readFileSync(join(alone, name)).length - 1; at += stride) {
        flip(at)(join(alone, name));
        expect((await errorOf(loadCheckpoint(comm, alone))).message).toContain(join(alone, name));
        flip(at)(join(alone, name));
      }
    expect((await loadCheckpoint(comm, alone)).step).toBe(3);
  });
});

test('an index that an editor has laid out anew still loads', async () => {
  const folder = scratchFolder();
  const [, , path] = await saveThree(folder, 2);
  writeFileSync(join(path, INDEX), JSON.stringify(indexOf(path), null, 2).replaceAll('\n', '\r\n'));
  expect((await onRanks(1, (comm) => loadCheckpoint(comm, folder)))[0].step).toBe(3);
});

test('a checkpoint that is asked for by name and is not there is an error', async () => {
  const folder = scratchFolder();
  const paths = await saveThree(folder, 2);
  const [{ message }] = await onRanks(2, (comm) => errorOf(loadCheckpoint(comm, join(folder, 'checkpoint-000009'))));
  expect(message).toContain(`checkpoint-000009/index.json is missing. The newest whole checkpoint is ${paths[2]}`);
});

test('a load starts again if its checkpoint is replaced meanwhile', async () => {
  const folder = scratchFolder();
  const [, , path] = await saveThree(folder, 2);
  onFiles('readv', (run) => {
    if (namesIn(folder).includes('checkpoint-000003')) renameSync(path, join(folder, 'checkpoint-000004'));
    return run();
  });
  expect((await onRanks(2, (comm) => loadCheckpoint(comm, folder))).map(({ step }) => step)).toEqual([3, 3]);
});

test('ranks without a common folder are told', async () => {
  const [ours, theirs, empty] = [scratchFolder(), scratchFolder(), scratchFolder()];
  await Promise.all([saveThree(ours, 2), saveThree(theirs, 2)]);
  const before = namesIn(ours);
  await onRanks(3, async (comm) => {
    const either = (first, last) => (comm.rank < 2 ? first : last);
    const errors = [
      await errorOf(saveCheckpoint(comm, either(ours, empty), { step: 4 })),
      await errorOf(loadCheckpoint(comm, either(ours, empty))),
      await errorOf(loadCheckpoint(comm, either(empty, ours))),
      await errorOf(loadCheckpoint(comm, either(ours, theirs))),
    ];
    for (const error of errors)
      expect(error).toMatchObject({
        code: 'ERR_CHECKPOINT',
        ranks: [2],
        message: expect.stringContaining('rank 2 and rank 0 do not see the same folder'),
      });
  });
  expect([namesIn(ours), namesIn(empty)]).toEqual([before, []]);
});

test('a file in place of the folder is an error on every rank', async () => {
  const file = join(scratchFolder(), 'file');
  writeFileSync(file, 'mine');
  await onRanks(2, async (comm) => {
    for (const call of [saveCheckpoint(comm, file, {}), loadCheckpoint(comm, file)].map(errorOf))
      expect((await call).message).toContain(`rank 0 cannot use ${file}: ENOTDIR`);
  });
});
