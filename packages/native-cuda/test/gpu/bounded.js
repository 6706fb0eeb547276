// Runs programs so that none outlasts its time limit, or this process.
import { spawn } from 'node:child_process';

/** Only the end of a program's output is kept. */
const MOST_CHARACTERS = 2 ** 20;
const running = new Set();

function killGroup({ pid }) {
  try {
    process.kill(-pid, 'SIGKILL');
  } catch {
    // It has just ended.
  }
}

process.on('exit', () => running.forEach(killGroup));

/**
 * Resolves to the program's `stdout` and `stderr`, and to a `problem` unless it ended well. After `limitMs` it does not
 * wait for the program to die, since one that is stuck in the driver may never.
 */
export function runBounded([program, ...args], env, limitMs) {
  const child = spawn(program, args, { env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] = (output[name] + text).slice(-MOST_CHARACTERS);
    });
  }
  running.add(child);
  return new Promise((resolve) => {
    const end = (problem) => {
      clearTimeout(timer);
      running.delete(child);
      resolve({ ...output, problem });
    };
    const timer = setTimeout(() => {
      killGroup(child);
      child.unref();
      child.stdout.destroy();
      child.stderr.destroy();
      end(`did not end within ${Math.ceil(limitMs / 1000)} s`);
    }, limitMs);
    child.on('error', ({ code }) => end(`could not be started (${code})`));
    child.on('close', (code, signal) => end(code === 0 ? undefined : `ended with ${signal ?? `code ${code}`}`));
  });
}

/** The value that a program printed after `RESULT`. NCCL, PyTorch and the sanitizer print to the same stream. */
export function resultIn({ stdout, stderr, problem }) {
  const [, json] = /^RESULT (.*)$/m.exec(stdout) ?? [];
  if (problem === undefined && json !== undefined) return JSON.parse(json);
  // A scenario that fails may leave its communicator open, and its complaint then says more than the leak does.
  throw new Error(`it ${problem ?? 'printed no result'}\n${stdout}\n${stderr}`.trim());
}
