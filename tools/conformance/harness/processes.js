// Starts real processes for the tests, and ends whatever a test leaves running.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from './current-test.js';

export const TUTTI = fileURLToPath(new URL('../../../packages/cli/bin/tutti.js', import.meta.url));
export const jobPath = (name) => fileURLToPath(new URL(`../jobs/${name}.js`, import.meta.url));

export function start(command, env = {}, { cwd, inherited = process.env } = {}) {
  const child = spawn(command[0], command.slice(1).map(String), {
    cwd,
    env: { ...inherited, ...env },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const stream in output) child[stream].setEncoding('utf8').on('data', (text) => (output[stream] += text));
  const done = once(child, 'close').then(([status, signal]) => ({
    status,
    signal,
    ...output,
    records: records(output.stdout),
  }));
  /** Resolves to the first `count` lines of JSON, once they have been printed. */
  async function printed(count) {
    while (records(output.stdout).length < count) {
      const ended = await Promise.race([once(child.stdout, 'data').then(() => false), done]);
      if (ended && ended.records.length < count) throw new Error(`It ended too soon:\n${ended.stdout}${ended.stderr}`);
    }
    return records(output.stdout).slice(0, count);
  }
  return { child, done, printed, output };
}

const records = (text) => (text.match(/^\{.*\}(?=\n)/gm) ?? []).map((line) => JSON.parse(line));

export const node = (args, env) => start([process.execPath, ...args], env);
export const tutti = (args, env) => node([TUTTI, ...args], env);

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'tutti-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A script of a few lines, which has the package's exports as `tutti`, `sleep` and `checkTransport`. */
export function script(body) {
  const path = join(scratchFolder(), 'script.mjs');
  const core = new URL('../../../packages/core/dist/index.js', import.meta.url);
  const transport = new URL('../jobs/transport.js', import.meta.url);
  writeFileSync(
    path,
    `import * as tutti from '${core}'; import { checkTransport } from '${transport}';\nimport { setTimeout as sleep } from 'node:timers/promises';\n${body}\n`,
  );
  return path;
}

/**
 * Lines for the top of a `script`, which run `code` on each of its progress threads. The sockets live there, and no preload
 * reaches them. `code` is CommonJS.
 */
export const onProgressThreads = (code) => `{
  const threads = process.getBuiltinModule('node:worker_threads');
  threads.Worker = class extends threads.Worker {
    constructor(source, options) {
      super(options?.workerData?.start ? ${JSON.stringify(`{${code}};`)} + source : source, options);
    }
  };
  process.getBuiltinModule('node:module').syncBuiltinESMExports();
}`;

/** The system hands out no port below 32768 by itself, and each of Vitest's workers has a range of its own. */
const PORTS_PER_WORKER = 100;
const FIRST_PORT = 10_000 + PORTS_PER_WORKER * (process.pid % 190);
let portsTried = 0;

/** A port that is free, and that nothing else will take before the test's ranks listen on it. */
export async function freePort() {
  for (let tries = 1; ; tries++) {
    const port = FIRST_PORT + (portsTried++ % PORTS_PER_WORKER);
    const server = createServer().listen(port, '127.0.0.1');
    try {
      await once(server, 'listening');
    } catch (error) {
      if (tries === PORTS_PER_WORKER) throw error;
      continue;
    }
    await once(server.close(), 'close');
    return port;
  }
}

/** An orphan that nobody has reaped yet has ended too. */
export function isRunning(pid) {
  try {
    process.kill(pid, 0);
    return process.platform !== 'linux' || !/^State:\s*Z/m.test(readFileSync(`/proc/${pid}/status`, 'utf8'));
  } catch {
    return false;
  }
}
