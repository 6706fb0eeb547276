import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../dist/packages.js';
import { FAILING, FILES, project, shell } from './backend-project.js';
import { binOf, run } from './commands.js';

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
