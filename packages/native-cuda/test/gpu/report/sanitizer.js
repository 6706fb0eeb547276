// Every fold and the packing kernel, under the memory checker of NVIDIA's toolkit.
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { resultIn, runBounded } from '../bounded.js';
import { beside, worldCommand } from '../worlds.js';
import { judge } from './suite.js';

const KERNELS = '^GPU: (every dtype and op has|ranks may have their buffers|operands are folded|a bucket takes)';
/** The driver's errors are left out, because the backend asks it for what it may refuse. */
const FLAGS = ['--tool', 'memcheck', '--report-api-errors', 'no', '--error-exitcode', '9', '--print-limit', '3'];
/** The sanitizer says this of a program that never called the real driver. */
const SAW_NOTHING = /before first instrumented API call/;

function findSanitizer({ PATH = '', CUDA_HOME = '/usr/local/cuda' }) {
  const folders = [...PATH.split(delimiter), join(CUDA_HOME, 'bin')];
  return folders.map((folder) => join(folder, 'compute-sanitizer')).find(existsSync);
}

export async function sanitizer(report, budget, machine, { only }) {
  const program = findSanitizer(machine.env);
  if (program === undefined) return report.add('skipped', 'compute-sanitizer is neither on PATH nor in CUDA_HOME');
  const { stdout } = await runBounded([program, '--version'], machine.env, Math.min(5000, budget.limitMs));
  const title = `memcheck ${/Version (\d+\.\d+(\.\d+)?)/.exec(stdout)?.[1] ?? 'of an unknown version'}`;
  await report.attempt(title, budget, async () => {
    // Threads that share a GPU fold several inputs at once, and launch no kernel but Tutti's.
    const data = JSON.stringify({ pattern: only ?? KERNELS, deadline: budget.deadline });
    const world = worldCommand(beside('suite.js'), 'threads', 3, data);
    const run = await runBounded([program, ...FLAGS, ...world], machine.sharing('direct'), budget.limitMs);
    if (machine.isDouble && SAW_NOTHING.test(run.stdout))
      return report.add('skipped', `${title}: it cannot see the kernels of the test double`);
    const findings = run.stdout.split('\n').filter((line) => line.startsWith('========='));
    if (/ERROR SUMMARY: 0 errors/.test(run.stdout)) return judge(report, title, resultIn(run));
    report.add('FAILED', title, [[`it ${run.problem ?? 'printed no summary'}`, ...findings, run.stderr].join('\n')]);
  });
}
