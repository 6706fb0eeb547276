// A program behaves under `tutti run` and `launch` as it does under plain node: its output, input, flags and signals.
import { mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { need } from '@tutti/toolchain';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { testWith } from '../../../tools/conformance/harness/needs.js';
import { isRunning, start } from '../../../tools/conformance/harness/processes.js';

const TUTTI = 'node_modules/.bin/tutti';
const HEAD = `import { setTimeout as sleep } from 'node:timers/promises';
  const rank = Number(process.env.TUTTI_RANK), say = (record) => console.log(JSON.stringify({ rank, ...record }));`;
const READY = 'say({ pid: process.pid }); await sleep(100_000);';
const soon = (holds) => vi.waitUntil(holds, { timeout: 10_000 });

const cwd = mkdtempSync(join(tmpdir(), 'tutti-manners-'));
symlinkSync(fileURLToPath(new URL('../../../node_modules', import.meta.url)), join(cwd, 'node_modules'));
afterAll(() => rmSync(cwd, { recursive: true }));

const node = (args) => start([process.execPath, ...args], {}, { cwd });
const shell = (line) => start(['sh', '-c', line], {}, { cwd });

let written = 0;
/** Writes a file of a new name, as some tests run at once, and returns its relative path. */
function write(text, extension = 'mjs') {
  const path = `./${written++}.${extension}`;
  writeFileSync(join(cwd, path), text);
  return path;
}

/** Node's arguments for running `body` on each rank. */
function argsOf(way, mode, body, { ranks = 2, flags = [] } = {}) {
  if (way === 'run') return [TUTTI, 'run', '-n', ranks, '--mode', mode, ...flags, write(`${HEAD}\n${body}`)];
  const module = write(`${HEAD}\nexport default async () => {\n${body}\n};`);
  return [
    write(`import { launch } from '@tutti/core'; await launch('${module}', { ranks: ${ranks}, mode: '${mode}' });`),
  ];
}

/** What is written to the child's input is typed at the terminal. */
const onTerminal = (args) =>
  start(
    [need('terminal'), '-qefc', `stty cols 91; exec node ${args.join(' ')}`, '/dev/null'],
    {
      TERM: 'xterm-256color',
      ...{ NO_COLOR: undefined, FORCE_COLOR: undefined, CI: undefined },
    },
    { cwd },
  );

const WAYS = ['run', 'launch'].flatMap((way) => ['threads', 'processes'].map((mode) => [way, mode]));
const saving = (signal, ms) =>
  `process.once('${signal}', () => sleep(${ms}).then(() => process.exit(say({ saved: true }))));`;

// These mostly sleep, so they run at once.
describe.concurrent.each(WAYS)('%s on %s', (way, mode) => {
  const args = (body) => argsOf(way, mode, body);

  test('a reader that comes after the ranks have failed gets their last lines', async () => {
    const body = `if (rank === 0) { for (let i = 0; i < 1000; i++) console.log('x'.repeat(99)); throw new Error(); }`;
    const { stdout } = await shell(`node ${args(body).join(' ')} | (sleep 2; wc -c)`).done;
    expect(stdout.trim()).toBe('100000');
  });

  test('a slow reader holds the ranks back, and gets everything', async () => {
    const body = `for (let i = 0; i < 3000; i++) console.log('x'.repeat(9999)); console.error('written');`;
    const errors = write('', 'txt');
    const { stdout } = await shell(`node ${args(body).join(' ')} 2>${errors} | (sleep 2; cat ${errors}; wc -c)`).done;
    expect(stdout.trim()).toBe('60000000');
  });

  if (mode === 'processes') {
    test('after SIGTERM, ranks have time to save', async () => {
      const job = node(args(saving('SIGTERM', 3000) + READY));
      await job.printed(2);
      job.child.kill('SIGTERM');
      const { records, status, signal, stderr } = await job.done;
      expect([records.filter(({ saved }) => saved).length, status ?? signal, stderr]).toEqual([
        2,
        way === 'run' ? 0 : 'SIGTERM',
        '',
      ]);
    });
  }
});

describe.each(WAYS)('%s on %s', (way, mode) => {
  const args = (body, options) => argsOf(way, mode, body, options);

  test.each(['process.exit(0)', 'throw new Error()'])('every line comes out before %s', async (ending) => {
    const lines = `for (let i = 0; i < 5000; i++) console.log(rank, i, 'x'.repeat(100));`;
    // Each waits for the other, since a failure ends the job.
    const meet = `const fs = await import('node:fs'), mark = (rank) => 'done-${way}-${mode}-${ending[0]}' + rank;
      fs.writeFileSync(mark(rank), ''); while (!fs.existsSync(mark(1 - rank)));`;
    const { stdout } = await node(args(`${lines} ${meet} ${ending}`)).done;
    expect(new Set(stdout.match(/^[01] \d+ x{100}$/gm)).size).toBe(10_000);
  });

  test('a progress bar and a prompt are shown as they are written, and rank 0 reads the answer', async () => {
    const job = node(
      args(`if (rank === 0) {
        process.stdout.write('\\r50%');
        const reader = (await import('node:readline/promises')).createInterface(process.stdin, process.stdout);
        console.log('Hello,', await reader.question('\\rName? '));
        reader.close();
      }`),
    );
    await soon(() => job.output.stdout === '\r50%\rName? ');
    job.child.stdin.write('you\n');
    expect(await job.done).toMatchObject({ status: 0, stdout: '\r50%\rName? Hello, you\n' });
  });

  test.each(['echo 1 2 3 | %', 'echo 1 2 3 > input; % < input'])('only rank 0 reads the input of %j', async (line) => {
    const body = `let text = ''; for await (const part of process.stdin) text += part; say({ text });`;
    const { records } = await shell(line.replace('%', `node ${args(body).join(' ')}`)).done;
    expect(records.sort((a, b) => a.rank - b.rank).map(({ text }) => text)).toEqual(['1 2 3\n', '']);
  });

  test('input that no rank reads is left for the next command', async () => {
    const { stdout } = await shell(`echo left | (node ${args("await import('node:process')").join(' ')}; cat)`).done;
    expect(stdout).toBe('left\n');
  });

  test("ranks get Node's flags, but for those of its own tests", async () => {
    const hooks = ['--import', write('globalThis.hooked = true;'), '-r', write('globalThis.required = true;', 'cjs')];
    const flags = [...hooks, '--max-old-space-size=900', '--title', 'a title'];
    const body = 'say({ hooked, required })';
    const { records, stderr } = await node([...flags, '--test-timeout', 20_000, ...args(body)]).done;
    expect([stderr, records]).toMatchObject(['', Array(2).fill({ hooked: true, required: true })]);
  });

  testWith('terminal')('on a terminal, ranks have its colours and its width', async () => {
    const { stdout } = await onTerminal(args('console.log(process.stdout.columns, process.stderr.hasColors())')).done;
    expect(stdout).toBe('\x1b[33m91\x1b[39m \x1b[33mtrue\x1b[39m\r\n'.repeat(2));
  });

  // A program that launches threads handles no signal for them, and nothing can act for a process that is killed.
  const signals = mode === 'processes' ? ['SIGTERM', 'SIGKILL'] : way === 'run' ? ['SIGTERM'] : [];
  test.each(signals)("%s leaves none of the ranks' own children running", async (signal) => {
    const body = `(await import('node:child_process')).spawn('sh', ['-c', 'sleep 99 & echo {\\\\"pid\\\\":$!}; wait'], { stdio: 'inherit' }); ${READY}`;
    const job = node(args(body));
    const pids = (await job.printed(4)).map(({ pid }) => pid);
    job.child.kill(signal);
    await soon(() => !pids.some(isRunning));
  });
});

describe.each(['run', 'launch'])('%s on processes', (way) => {
  const args = (body, options) => argsOf(way, 'processes', body, options);

  testWith('terminal')('Ctrl-C reaches each rank once', async () => {
    const job = onTerminal(args(saving('SIGINT', 300) + READY, { ranks: 3 }));
    await soon(() => job.output.stdout.match(/pid/g)?.length === 3);
    job.child.stdin.write('\x03');
    expect((await job.done).stdout.match(/saved/g)).toHaveLength(3);
  });

  test.skipIf(process.platform !== 'linux')('Ctrl-Z suspends the ranks too', async () => {
    const job = node(args(READY));
    const pids = (await job.printed(2)).map(({ pid }) => pid);
    const states = () =>
      [job.child.pid, ...pids].map((pid) => /^State:\s*T/m.test(readFileSync(`/proc/${pid}/status`, 'utf8')));
    job.child.kill('SIGTSTP');
    await soon(() => states().every(Boolean));
    job.child.kill('SIGCONT');
    await soon(() => !states().some(Boolean));
    job.child.kill('SIGTSTP');
    await soon(() => states().every(Boolean));
    job.child.kill('SIGKILL');
    await soon(() => !pids.some(isRunning));
  });
});

describe.concurrent('tutti run', () => {
  const deaf = (flags) => node(argsOf('run', 'processes', `process.on('SIGINT', () => say({})); ${READY}`, { flags }));

  test('kills ranks that outstay --grace, and says so', async () => {
    const job = deaf(['--grace', '0.5']);
    await job.printed(2);
    job.child.kill('SIGINT');
    expect(await job.done).toMatchObject({ status: 130, stderr: expect.stringMatching(/killed ranks 0, 1.*--grace/) });
  });

  test('takes a second Ctrl-C at once for an echo, and a later one for an order', async () => {
    const job = deaf([]);
    await job.printed(2);
    job.child.kill('SIGINT');
    await job.printed(3);
    job.child.kill('SIGINT');
    await sleep(1000);
    expect(job.output.stderr).toBe('');
    job.child.kill('SIGINT');
    expect(await job.done).toMatchObject({
      status: 130,
      records: { length: 4 },
      stderr: expect.stringContaining('killed'),
    });
  });

  test.each(['SIGUSR1', 'SIGUSR2', 'SIGXCPU'])("passes a scheduler's %s on, and the job goes on", async (signal) => {
    const body = `const warned = (await import('node:events')).once(process, '${signal}'), alive = setInterval(() => {}, 1000);
      say({}); await warned; await sleep(500); say({ warned: true }); clearInterval(alive);`;
    const job = node(argsOf('run', 'processes', body, { flags: ['--grace', '0.1'] }));
    await job.printed(2);
    job.child.kill(signal);
    expect(await job.done).toMatchObject({ status: 0, stderr: '', records: { length: 4 } });
  });

  test.each(['threads', 'processes'])('ends when its reader has gone, on %s', async (mode) => {
    const line = `(node ${argsOf('run', mode, 'for (;;) console.log(1)').join(' ')}; echo $? >&2) | head -n 1`;
    expect(await shell(line).done).toMatchObject({ stdout: '1\n', stderr: '141\n' });
  });

  test('starts twelve threads with no warning', async () => {
    expect(await node(argsOf('run', 'threads', 'say({})', { ranks: 12 })).done).toMatchObject({
      status: 0,
      stderr: '',
    });
  });

  test('refuses a world that is too large before it starts a rank', async () => {
    const { status, stderr } = await node(argsOf('run', 'processes', '', { ranks: 1024, flags: ['--nnodes', 5] })).done;
    expect([status, stderr]).toEqual([2, expect.stringContaining('5120, and a world has at most 4096')]);
  });
});

test('a program that handles SIGTERM itself keeps the processes that it has launched', async () => {
  const [launcher] = argsOf('launch', 'processes', 'say({}); await sleep(1000); say({ finished: true });');
  const job = node([write(`process.on('SIGTERM', () => console.log('{}')); await import('${launcher}');`)]);
  await job.printed(2);
  job.child.kill('SIGTERM');
  expect(await job.done).toMatchObject({ status: 0, records: { length: 5 } });
});
