// TypeScript jobs, under the command, under tsx and in test runners.
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ROOT } from '../dist/packages.js';
import { BASIC, installedProject } from './projects.js';
import { checkPrograms, FILES, MODES } from './typescript-jobs.js';

const LAUNCHED = /^16384 16384 Error: boom\n.*other\.ts:4:/;

// `npm init` leaves a project as CommonJS.
const project = installedProject('typescript', BASIC, ['vitest'], { type: 'commonjs' });
project.write(FILES);

describe.each(MODES)('on %s', (mode) => {
  test('modules and CommonJS run, with stacks that point at the source', () =>
    checkPrograms(project, process.execPath, mode));

  test('a loader that Node was started with compiles each file before tsx does', async () => {
    // This loader acts on a comment, which would be gone if tsx had compiled the file first.
    const compile = `(source) => String(source).replace('/* compiled */ false', 'true')`;
    project.write({
      'own-hooks.mjs': `import { readFileSync } from 'node:fs';
        export const load = (url, context, next) =>
          url.endsWith('.ts') ? { format: 'module', source: (${compile})(readFileSync(new URL(url))), shortCircuit: true } : next(url, context);`,
      'own-loader.mjs': `(await import('node:module')).register('./own-hooks.mjs', import.meta.url);`,
      'own.ts': 'console.log(/* compiled */ false); export default () => 0;',
      'own-launch.mjs': `await (await import('@tutti/core')).launch('own.ts', { ranks: 1, mode: '${mode}' });`,
    });
    for (const args of [['own-launch.mjs'], ['node_modules/.bin/tutti', 'run', '-n', 1, '--mode', mode, 'own.ts']])
      expect(await project.node(['--import', './own-loader.mjs', ...args]).done).toMatchObject({ stdout: 'true\n' });
  });

  test.each(['node', 'tsx', 'node --import tsx'])('launch runs a job under %s', async (runner) => {
    const { stdout, stderr } = await project.shell(`${runner} launch.mjs ${mode}`).done;
    expect([stdout, stderr]).toEqual([expect.stringMatching(LAUNCHED), '']);
  });

  test('launch runs CommonJS that a compiler has made of a module', async () => {
    project.write({
      'compiled.cjs': `Object.defineProperty(exports, '__esModule', { value: true }); exports.default = (comm) => comm.rank;`,
      'start.cjs': `require('@tutti/core').launch('compiled.cjs', { ranks: 2, mode: '${mode}' }).then(console.log);`,
    });
    expect((await project.node(['start.cjs']).done).stdout).toBe('[ 0, 1 ]\n');
  });
});

describe("the manual's recipe", () => {
  const samples = [
    ...readFileSync(join(ROOT, 'docs/running.md'), 'utf8').matchAll(/```ts\n\/\/ (sum\S+)\n([^]*?)```/g),
  ];

  test.each([
    ['vitest run sum.test.ts', /Tests +2 passed/],
    ['node --import tsx --test --test-timeout 20000 sum.node.mts', /pass 1\n/],
  ])('passes under %s', async (command, summary) => {
    project.write(Object.fromEntries(samples.map(([, name, code]) => [`recipe/${name}`, code])));
    const { status, stdout, stderr } = await project.shell(`cd recipe && ${command}`, { NO_COLOR: '1' }).done;
    expect([status, stdout], stderr).toEqual([0, expect.stringMatching(summary)]);
  });
});

describe('without the command', () => {
  const lean = installedProject('lean', ['core', 'wasm-cpu'], ['vitest'], { type: 'commonjs' });
  lean.write(FILES);

  test('launch runs a job from Vitest', async () => {
    const { status, stdout, stderr } = await lean.shell('vitest run job.test.ts').done;
    expect(status, stdout + stderr).toBe(0);
  });

  test('launch says to install tsx where it is missing', async () => {
    rmSync(join(lean.folder, 'node_modules/tsx'));
    expect((await lean.node(['launch.mjs', 'threads']).done).stderr).toMatch(/ERR_INVALID_ARGUMENT.*install tsx/);
  });
});
