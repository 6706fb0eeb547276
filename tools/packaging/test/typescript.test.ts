// TypeScript jobs, under the command, under tsx and in test runners.
import { cpSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { need } from '@tutti/toolchain';
import { beforeAll, describe, expect, test } from 'vitest';
import { requires } from '../../conformance/harness/needs.js';
import { ROOT } from '../dist/packages.js';
import { installedProject, projectAt } from './projects.js';

const MODES = ['threads', 'processes'];
const FILES = {
  'other.ts': `export enum Step { None, One }\n\nexport function fail(): never {\n  throw new Error('boom');\n}\n`,
  'program.ts': `import { init, type Communicator } from '@tutti/core';
    import { fail, Step } from './other.js';
    const comm: Communicator = await init();
    console.log(await comm.allReduce(Step.One));
    await comm.close();
    fail();`,
  'common.ts': `import { init, TuttiError } from '@tutti/core';
    void init().then(async (comm) => {
      try { comm.alloc('u8', 2 ** 32 - 1); } catch (error) { console.log(typeof __dirname, error instanceof TuttiError); }
      await comm.close();
    });`,
  'job.ts': `import { encode, type Communicator } from '@tutti/core';
    import { fail, Step } from './other.js';
    export default async (comm: Communicator, fails: boolean) => fails ? fail() : (await comm.allReduce(encode('f16', [Step.One])))[0];`,
  'launch.mjs': `import { launch } from '@tutti/core';
    const options = { ranks: 2, mode: process.argv[2] };
    console.log(...(await launch('./job.ts', options)), (await launch('./job.ts', { ...options, data: true }).catch((error) => error)).cause.stack);`,
  'job.test.ts': `import { launch } from '@tutti/core';
    import { expect, test } from 'vitest';
    test.each(${JSON.stringify(MODES)} as const)('%s', async (mode) => {
      expect(await launch(new URL('./job.ts', import.meta.url), { ranks: 2, mode })).toEqual([0x4000, 0x4000]);
      const error = await launch('./job.ts', { ranks: 2, mode, data: true }).catch((error) => error);
      expect(error.cause.stack).toMatch(/other.ts:4:/);
    }, 60_000);`,
};
const LAUNCHED = /^16384 16384 Error: boom\n.*other\.ts:4:/;

let project;
beforeAll(async () => {
  const { version } = JSON.parse(readFileSync(join(ROOT, 'node_modules/vitest/package.json'), 'utf8'));
  // As `npm init` leaves it.
  project = await installedProject('typescript', ['core', 'wasm-cpu', 'cli'], [`vitest@${version}`], {
    type: 'commonjs',
  });
  project.write(FILES);
}, 200_000);

describe.each(MODES)('on %s', (mode) => {
  const run = (node, job) =>
    project.start([node, 'node_modules/.bin/tutti', 'run', '-n', 2, '--mode', mode, '--keep-going', job]).done;

  test.each(['this Node', 'node 22', 'node 24', 'node 26'])(
    '%s runs a program, with stacks that point at its source',
    async (name) => {
      if (name !== 'this Node') requires(name);
      const { stdout, stderr } = await run(name === 'this Node' ? process.execPath : need(name), 'program.ts');
      expect([stdout, stderr]).toEqual(['2\n2\n', expect.stringMatching(/at fail \(.*other\.ts:4:/)]);
      expect(stderr).not.toMatch(/Warning/);
    },
  );

  test('a program that is CommonJS stays so, and shares one core with its backend', async () => {
    expect((await run(process.execPath, 'common.ts')).stdout).toBe('string true\n'.repeat(2));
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

describe('without the command or tsx', () => {
  let lean;
  const remove = (...names) =>
    names.forEach((name) => rmSync(join(lean.folder, 'node_modules', name), { recursive: true }));
  beforeAll(() => {
    lean = projectAt(`${project.folder}-lean`);
    cpSync(project.folder, lean.folder, { recursive: true, verbatimSymlinks: true });
    remove('@tutti/cli', 'tsx');
  }, 60_000);

  test("launch uses Vitest's own loader", async () => {
    const { status, stdout, stderr } = await lean.shell('vitest run job.test.ts').done;
    expect(status, stdout + stderr).toBe(0);
  });

  test('launch with no loader at all says which to install', async () => {
    remove('vitest', 'vite');
    expect((await lean.node(['launch.mjs', 'threads']).done).stderr).toMatch(/ERR_INVALID_ARGUMENT.*install tsx/);
  });
});
