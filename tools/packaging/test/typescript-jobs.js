// A user's TypeScript files, and the check of `tutti run` on them that every version of Node must pass.
import { expect } from 'vitest';

export const MODES = ['threads', 'processes'];
export const FILES = {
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

export async function checkPrograms(project, node, mode) {
  const tutti = 'node_modules/@tutti/cli/bin/tutti.js';
  const run = (job) => project.start([node, tutti, 'run', '-n', 2, '--mode', mode, '--keep-going', job]).done;
  const { stdout, stderr } = await run('program.ts');
  expect([stdout, stderr]).toEqual(['2\n2\n', expect.stringMatching(/at fail \(.*other\.ts:4:/)]);
  expect(stderr).not.toMatch(/Warning/);
  // CommonJS stays so, and shares one core with its backend.
  expect((await run('common.ts')).stdout).toBe('string true\n'.repeat(2));
}
