// Someone writes a backend outside the checkout, from the tarballs and the manual's page alone.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../dist/packages.js';
import { binOf, run } from './commands.js';
import { installedProject } from './projects.js';

const PAGE = readFileSync(join(ROOT, 'docs/writing-a-backend.md'), 'utf8');
const FILES = Object.fromEntries(
  [...PAGE.matchAll(/```ts\n\/\/ (\S+)\n([^]*?)```/g)].map(([, name, code]) => [name, code]),
);
const [PASSING, FAILING] = [...PAGE.matchAll(/```text\n([^]*?)```/g)].map(([, text]) => text);

const project = installedProject('backend', ['core', 'wasm-cpu', 'compression', 'conformance'], ['vitest']);
project.write(FILES);

const shell = (line) => project.shell(line, { NO_COLOR: '1' }).done;

test('its files have right types, and its program runs', async () => {
  const flags = [
    '--module',
    'nodenext',
    '--lib',
    'esnext',
    '--types',
    'node',
    '--typeRoots',
    join(ROOT, 'node_modules/@types'),
  ];
  await run(project.folder, [
    binOf('tsc'),
    '--noEmit',
    '--strict',
    '--skipDefaultLibCheck',
    ...flags,
    ...Object.keys(FILES),
  ]);
  expect(await shell('tsx sum.ts')).toMatchObject({ status: 0, stdout: '[ 6, 6, 6 ]\n' });
});

test('the command prints what the page shows', { timeout: 300_000 }, async () => {
  // The page need not change with every new scenario.
  const uncounted = (text) => text.replace(/(\d+) of \1 passed/g, 'all passed');
  const { status, stdout, stderr } = await shell('tutti-conformance backend.ts');
  expect([status, uncounted(stdout), stderr]).toEqual([0, uncounted(PASSING), '']);
});

test('with its fold reversed it fails as the page shows, in a project of CommonJS too', async () => {
  const fold = 'fold: (spec, sources, targets) => host.memory.fold(spec, sources.toReversed(), targets)';
  project.write({
    'common/package.json': '{}',
    'common/backend.ts': FILES['backend.ts'].replace(
      'memory: host.memory,',
      `memory: Object.assign(Object.create(host.memory), { ${fold} }),`,
    ),
  });
  const anyRank = (text) => text.replace(/rank \d/g, 'rank');
  const { status, stdout } = await shell('tutti-conformance common/backend.ts -n 3 --max-failures 1');
  expect([status, anyRank(stdout)]).toEqual([1, expect.stringContaining(anyRank(FAILING))]);
});

test("its test passes under Node's runner and under Vitest", async () => {
  project.write({ 'other.test.ts': FILES['backend.test.ts'].replace('node:test', 'vitest') });
  for (const [line, summary] of [
    ['node --import tsx --test backend.test.ts', /pass 1\n/],
    ['vitest run other.test.ts', /Tests +1 passed/],
  ]) {
    const { status, stdout, stderr } = await shell(line);
    expect([status, stdout], stderr).toEqual([0, expect.stringMatching(summary)]);
  }
});
