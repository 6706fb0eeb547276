// Windows' Node, under Wine.
import { version } from 'esbuild';
import { expect, test } from 'vitest';
import { windows } from './systems/emulators.js';
import { systemTests, TUTTI } from './systems/tests.js';

const WHOLE_SUITE = { flags: ['-n', '3'], least: 150 };

function more(node, write) {
  const processes = (ranks, ...args) => node(TUTTI, 'run', '-n', ranks, '--mode', 'processes', ...args);

  test.each(['threads', 'processes'])('a job in TypeScript runs as %s', async (mode) => {
    write({
      'typed.ts': `import { init } from '@tutti/core';
        const comm = await init();
        const sum: number = comm.allReduce(comm.rank + 1).waitSync();
        if (comm.rank === 0) console.log(sum);
        await comm.close();`,
    });
    const ran = await node(TUTTI, 'run', '-n', '2', '--mode', mode, 'typed.ts');
    expect(ran).toEqual({ status: 0, stdout: '3\n', stderr: '' });
  });

  test("a rank that ends with Windows's code for Ctrl-C gives the status of SIGINT", async () => {
    write({ 'interrupted.mjs': 'process.exit(0xc000013a);' });
    const ran = await processes('1', 'interrupted.mjs');
    expect(ran).toMatchObject({ status: 130, stderr: expect.stringMatching('rank 0 .*SIGINT') });
  });

  test('the heaps of many processes together stay within half of the memory', async () => {
    write({
      'heaps.mjs': `import { totalmem } from 'node:os';
        import { init } from '@tutti/core';
        const comm = await init();
        const bytes = await comm.allReduce(comm.alloc('u8', 1).buffer.byteLength);
        if (comm.rank === 0) console.log(bytes / totalmem());
        await comm.close();`,
    });
    const { status, stdout, stderr } = await processes('6', 'heaps.mjs');
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
    expect(Number(stdout)).toBeGreaterThan(0);
    expect(Number(stdout)).toBeLessThanOrEqual(0.5);
  });

  test('a job that meets by a Windows path heals', async () => {
    write({
      'heals.mjs': `import { existsSync, writeFileSync } from 'node:fs';
        import { elastic } from '@tutti/core';
        let state = { step: 0, total: 0 };
        await elastic({ save: () => state, restore: (saved) => (state = saved), minRanks: 2 }, async (comm, commit) => {
          while (state.step < 4) {
            if (state.step === 2 && comm.rank === 1 && !existsSync('killed')) {
              writeFileSync('killed', '');
              process.kill(process.pid, 'SIGKILL');
            }
            state.total += await comm.allReduce(state.step + comm.rank);
            state.step++;
            await commit();
          }
        });
        console.log(state.total);`,
    });
    const rendezvous = String.raw`file://C:\a folder\meeting`;
    const ran = await processes('2', '--max-restarts', '1', '--rendezvous', rendezvous, 'heals.mjs');
    expect(ran).toMatchObject({ status: 0, stdout: '16\n16\n', stderr: expect.stringMatching('rank 1') });
  });

  test('the launcher removes the files of ranks that were killed', async () => {
    write({
      'killed.mjs': `import { readdirSync } from 'node:fs';
        import { elastic } from '@tutti/core';
        await elastic({ save() {}, restore() {} }, () => {
          console.log(readdirSync('C:/killed').length > 0);
          process.kill(process.pid, 'SIGKILL');
        });`,
    });
    const ran = await processes('2', '--rendezvous', 'file:///C:/killed/meeting', 'killed.mjs');
    expect(ran).toMatchObject({ status: 1, stdout: expect.stringMatching(/^(true\n)+$/) });
    const left = await node('--print', "JSON.stringify(fs.readdirSync('C:/killed', { recursive: true }))");
    expect(left.stdout).toBe('[]\n');
  });
}

systemTests(windows(), {
  suites: { threads: WHOLE_SUITE, processes: WHOLE_SUITE },
  whyNoAddon: (name) => `${name} runs only on Linux`,
  // tsx runs esbuild, whose Windows build needs a DLL that Wine 8 lacks. Its WebAssembly build has the same API.
  overrides: { esbuild: `npm:esbuild-wasm@${version}` },
  more,
});
