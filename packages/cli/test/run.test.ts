import { writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { isRunning, scratchFolder, script, tutti } from '../../../tools/conformance/harness/processes.js';

describe.each(['threads', 'processes'])('tutti run --mode %s', (mode) => {
  const run = (flags, body, ...args) => tutti(['run', '--mode', mode, ...flags, script(body), ...args]);
  const SPINNING =
    'const comm = await tutti.init(); console.log(JSON.stringify({ pid: process.pid })); await comm.barrier();';

  test.each([
    [`new tutti.TuttiError('ERR_RENDEZVOUS', 'refused')`, 0],
    [`new tutti.TuttiError('ERR_ABORTED', 'this is no ERR_RENDEZVOUS')`, 1],
  ])('a rank that starts by throwing %s is replaced %i times', async (error, restarts) => {
    const { status, stderr } = await run(['-n', 1, '--max-restarts', 1], `throw ${error};`).done;
    expect([status, stderr.split('A new rank takes').length - 1]).toEqual([1, restarts]);
  });

  test('hands the script its own arguments, even those that look like ours', async () => {
    const { records } = await run(
      ['-n', 1],
      'console.log(JSON.stringify({ args: process.argv.slice(2) }))',
      '-n',
      '5',
      '--help',
    ).done;
    expect(records).toEqual([{ args: ['-n', '5', '--help'] }]);
  });

  test('lets a rank pass its flags on to a worker, even where ranks take every core', async () => {
    const body = `const { Worker } = await import('node:worker_threads');
      new Worker('', { eval: true, execArgv: process.execArgv }).on('exit', (code) => console.log(code));`;
    const ranks = Math.min(availableParallelism(), 16);
    expect((await run(['-n', ranks], body).done).stdout).toBe('0\n'.repeat(ranks));
  });

  test('runs a CommonJS script as the main module', async () => {
    const path = join(scratchFolder(), 'a job.cjs');
    writeFileSync(path, 'console.log(require.main === module)');
    expect((await tutti(['run', '-n', 2, '--mode', mode, path]).done).stdout).toBe('true\ntrue\n');
  });

  test('passes on whole lines unchanged, however they were written', async () => {
    const { stdout } = await run(
      ['-n', 3],
      `
      const comm = await tutti.init();
      const line = Buffer.from('é'.repeat(40_000) + comm.rank + '\\r\\n');
      for (const part of [line.subarray(0, 3), line.subarray(3)]) { process.stdout.write(part); await comm.barrier(); }`,
    ).done;
    expect(stdout.split('\r\n').sort()).toEqual(['', ...[0, 1, 2].map((rank) => 'é'.repeat(40_000) + rank)]);
  });

  test('--tag-output marks every line, and an unfinished last one is kept apart', async () => {
    const { stdout, stderr } = await run(
      ['-n', 2, '--tag-output'],
      'process.stdout.write("a\\n\\nb"); console.error("c"); process.exit(0)',
    ).done;
    expect(stdout.split('\n').sort()).toEqual(
      [0, 1].flatMap((rank) => ['', 'a', 'b'].map((text) => `[${rank}] ${text}`)),
    );
    expect(stderr.split('\n').sort()).toEqual(['', '[0] c', '[1] c']);
  });

  test.each([
    ['throw new Error("boom")', 1, /boom[^]*tutti run: rank 1 /],
    ['process.exit(7)', 7, /tutti run: rank 1 exited with code 7/],
  ])('when a rank does %s, it is named and the others are stopped', async (failing, code, message) => {
    const { status, stderr, records } = await run(
      ['-n', 3, '--grace', 1],
      `process.on('SIGTERM', () => {}); ${SPINNING} if (comm.rank === 1) ${failing}; for (;;);`,
    ).done;
    expect([status, records.length, records.filter(({ pid }) => isRunning(pid))]).toEqual([code, 3, []]);
    expect(stderr).toMatch(message);
    expect(stderr).not.toMatch(/rank [02]/);
  });

  test('--keep-going exits 0 only if some rank finishes well', async () => {
    const some = await run(
      ['-n', 2, '--keep-going'],
      'if (process.env.TUTTI_RANK === "0") process.exit(4); await sleep(800); console.log("done")',
    ).done;
    const none = await run(['-n', 2, '--keep-going'], 'process.exit(4)').done;
    expect([some.status, some.stdout, none.status]).toEqual([0, 'done\n', 4]);
  });

  test.each([
    ['SIGINT', 130],
    ['SIGTERM', 143],
    ['SIGKILL', null],
  ])('%s leaves nothing running', async (signal, code) => {
    const job = run(['-n', 2], `${SPINNING} for (;;);`);
    const pids = (await job.printed(2)).map(({ pid }) => pid);
    job.child.kill(signal);
    expect((await job.done).status).toBe(code);
    await vi.waitUntil(() => !pids.some(isRunning), { timeout: 3000 });
  });

  test('a named backend that cannot run is an error', async () => {
    const { status, stderr } = await run(['-n', 2, '--backend', 'cuda'], 'await tutti.init()').done;
    expect([status, stderr]).toEqual([1, expect.stringMatching(/ERR_NO_BACKEND[^]*cuda: /)]);
  });
});

test.each([
  [[], /Usage: tutti/],
  [['run', 'job.js'], /--ranks/],
  [['run', '-n', '0', 'job.js'], /from 1 to 1024/],
  [['run', '-n', '2', 'missing.js'], /no script at .*missing\.js/],
  [['run', '-n', '2', '--backend', 'mpi', 'job.js'], /wasm-cpu/],
  [['run', '-n', '2', '--nnodes', '2', 'package.json'], /--node-rank and --rendezvous/],
  [['run', '-n', '2', '--rendezvous', 'http://x', 'package.json'], /--rendezvous/],
  [['run', '-n', '2', '--grace', 'soon', 'package.json'], /such as 30/],
  [['bench', '-n', '2', '-e', '64Q'], /64M/],
  [['bench', 'sort', '-n', '2'], /allreduce/],
  [['bench', '-n', '2', '-d', 'i32', '-o', 'avg'], /needs floats/],
  [['doctr'], /doctor/],
])('tutti %j exits 2 and says why', async (args, message) => {
  const { status, stderr } = await tutti(args).done;
  expect([status, stderr]).toEqual([2, expect.stringMatching(message)]);
});
