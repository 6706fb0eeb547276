// The generator from end to end, on a library small enough to have its every result checked.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { compileAddon } from '@tutti/toolchain';
import { afterAll, beforeAll, expect, vi } from 'vitest';
import { assertionsOf, compileAssertions } from '../dist/assertions.js';
import { libraryFiles, packageFiles, readBinding } from '../dist/generate.js';
import { testWith } from '../../conformance/harness/needs.js';
import { scratchFolder } from '../../conformance/harness/processes.js';

const test = testWith('compiler', 'emscripten');
const FIXTURE = fileURLToPath(new URL('fixture', import.meta.url));
const ROOT = join(FIXTURE, '../../../..');
const SOURCE = { header: 'toy.h', flags: [`-I${FIXTURE}`] };
const TOY = {
  title: 'Toy',
  functions: /^toy_/,
  constants: /^TOY_/,
  status: { type: 'toy_status', successes: 'TOY_OK', text: 'toy_text' },
  initialisers: { toy_config: 'TOY_CONFIG_INITIALIZER' },
  bound: 'toy_text toy_open toy_close toy_describe toy_sum toy_level toy_later toy_twice toy_absent',
  excluded: { 'It is inline.': 'toy_default_level' },
  handles: {},
  masks: { toy_params: { prefix: 'TOY_FIELD_' } },
  callbacks: { toy_done: { params: 'context value', context: 'context', once: true } },
  hints: {
    'toy_close.box': { releases: true },
    'toy_sum.terms': { count: 'count' },
    'toy_later.context': { role: 'context' },
  },
};

const MANIFEST = {
  name: 'toy',
  type: 'module',
  exports: { './package.json': './package.json' },
  binary: { napi_versions: [8] },
};

const folder = mkdtempSync(join(tmpdir(), 'tutti-toy-'));
let binding, C, toy;

beforeAll(async () => {
  binding = readBinding(SOURCE, TOY);
  const own = new Map([
    ['package.json', JSON.stringify(MANIFEST)],
    ['tsconfig.json', JSON.stringify({ extends: join(ROOT, 'tsconfig.base.json') })],
    [
      'native/addon.cpp',
      '#include "runtime.hpp"\nusing tutti::export_runtime;\nNODE_API_MODULE(addon, export_runtime)\n',
    ],
  ]);
  for (const [path, text] of [...own, ...packageFiles('toy'), ...(await libraryFiles('toy', SOURCE, binding))]) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  cpSync(join(ROOT, 'packages/ucx/CMakeLists.txt'), join(folder, 'CMakeLists.txt'));
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  execFileSync(join(ROOT, 'node_modules/.bin/tsc'), ['-p', folder]);
  execFileSync('cc', ['-shared', '-fPIC', '-pthread', join(FIXTURE, 'toy.c'), '-o', join(folder, 'libtoy.so')]);
  compileAddon(folder, join(folder, 'build'), join(folder, `prebuilds/linux-${process.arch}`));
  C = await import(join(folder, 'dist/generated/toy/index.js'));
  toy = C.loadToy(join(folder, 'libtoy.so'));
}, 200_000);
afterAll(() => rmSync(folder, { recursive: true }));

test('constants keep their values, implicit and 64-bit ones too', () => {
  expect([C.TOY_BIG, C.TOY_HALF, C.TOY_AFTER, C.TOY_NAME]).toEqual([2n ** 64n - 15n, 0.5, -2, undefined]);
});

test('a mask follows from the fields given, and a handle lasts until it is released', () => {
  const boxes = [toy.toy_open({ scale: 1.5 }), toy.toy_open({ scale: 2, label: 'héllo', choice: { real: 0.25 } })];
  expect(boxes.map((box) => toy.toy_describe(box))).toEqual(['1 1.5 - 0', '7 2 héllo 0.25']);
  boxes.forEach((box) => toy.toy_close(box));
  expect(() => toy.toy_close(boxes[0])).toThrow(/ERR_CLOSED/);
  expect(() => toy.toy_open({ scale: 1, choice: { whole: 1, real: 1 } })).toThrow(/union/);
  expect(() => toy.toy_open({})).toThrow('ERR_NATIVE: toy_open failed with TOY_BROKEN: it is broken');
});

test('structs go by value, lists bring their length, and outputs come by name', () => {
  const id = { bytes: Uint8Array.from({ length: 40 }, (_, i) => i) };
  expect(toy.toy_sum(id, { low: -9, high: 70_000 }, [2n ** 63n, 1])).toEqual({ sum: 2n ** 63n + 70_031n, mean: 0.5 });
  expect(() => toy.toy_sum(id, { low: 2 ** 15 }, [])).toThrow(/`pair.low` must be an integer from -32768 to 32767/);
  expect(() => toy.toy_sum(id, {}, [2 ** 53])).toThrow(/`terms\[0\]`.*bigint past 2\^53/);
});

test('a record starts from its initialiser, and has the fields of an anonymous member', () => {
  expect([toy.toy_level(), toy.toy_level({ inner: 2 }), toy.toy_level({ level: 5 })]).toEqual([-7, -5, 5]);
});

test("another thread's callback comes from the event loop", async () => {
  const done = vi.fn();
  toy.toy_later(-(2n ** 62n), done);
  await vi.waitFor(() => expect(done.mock.calls).toEqual([[-(2n ** 62n)]]));
});

test('two packages share the runtime, and each gets the callbacks of its own addon', async () => {
  const copy = scratchFolder();
  for (const name of ['dist', 'prebuilds', 'package.json', 'libtoy.so'])
    cpSync(join(folder, name), join(copy, name), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  const other = (await import(join(copy, 'dist/generated/toy/index.js'))).loadToy(join(copy, 'libtoy.so'));
  const [first, second] = [vi.fn(), vi.fn()];
  toy.toy_later(1, first);
  other.toy_later(2, second);
  await vi.waitFor(() => expect([first.mock.calls, second.mock.calls]).toEqual([[[1n]], [[2n]]]));
});

test('a macro names a versioned symbol, and a missing symbol fails only when called', () => {
  expect([toy.toy_twice(1.25), binding.table.functions.toy_twice.symbol]).toEqual([2.5, 'toy_twice_v2']);
  expect(() => toy.toy_absent()).toThrow(/ERR_UNSUPPORTED.*toy_absent/);
});

test.each([
  [{ bound: TOY.bound.replace('toy_level', '') }, /bound or excluded.*toy_level$/],
  [{ hints: { 'toy_sum.terms': { count: 'count' } } }, /toy_later.context needs a hint/],
  [{ masks: {} }, /toy_params has a field_mask/],
  [{ masks: { toy_params: { prefix: 'TOY_' } } }, /toy_params.scale has no bit TOY_SCALE/],
])('what the annotations leave open stops the generator: %j', (change, message) => {
  expect(() => readBinding(SOURCE, { ...TOY, ...change })).toThrow(message);
});

test('the assertions hold for the header, and fail where it is laid out otherwise', () => {
  compileAssertions(SOURCE, assertionsOf(binding));
  expect(() =>
    compileAssertions({ ...SOURCE, flags: [...SOURCE.flags, '-fpack-struct'] }, assertionsOf(binding)),
  ).toThrow(/sizeof\(toy_pair\) == 8/);
});
