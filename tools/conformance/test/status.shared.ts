// What the tests of `tutti status` share.
import { expect, vi } from 'vitest';
import { jobPath, start, TUTTI } from '../harness/processes.js';

export const WATCHED = jobPath('watched');
const PATIENTLY = { timeout: 60_000, interval: 300 };

export const status = (args, prefix = [], env) =>
  start([...prefix, process.execPath, TUTTI, 'status', ...args], env).done;

/** Asks until the one job that `args` select matches, since a job takes a second or two to show what it does. */
export function statusComesTo(expected, args, prefix) {
  return vi.waitFor(async () => {
    const { stdout, stderr } = await status(['--json', ...args], prefix);
    expect(stderr).toBe('');
    const { jobs } = JSON.parse(stdout);
    expect(jobs).toMatchObject([expected]);
    return jobs[0];
  }, PATIENTLY);
}

/** Starts the watched job, and resolves to its launcher and its ranks' process ids once every rank runs. */
export async function watched({ options, env }, ranks, args, more = {}) {
  const flags = ['-n', ranks, '--mode', options.mode, '--backend', options.backend];
  const job = start([process.execPath, TUTTI, 'run', ...flags, WATCHED, ...args], { ...env, ...more });
  const pids = (await job.printed(ranks)).sort((a, b) => a.rank - b.rank).map(({ pid }) => pid);
  return { ...job, pid: job.child.pid, pids };
}
