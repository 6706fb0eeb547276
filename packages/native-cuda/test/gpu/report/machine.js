// Finds the GPUs, NCCL and PyTorch, and opens the report with their versions.
import { existsSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { resultIn, runBounded } from '../bounded.js';
import { AS_HOSTS, beside } from '../worlds.js';
import { scrub } from './report.js';

const NO_DRIVER = 'this machine has no NVIDIA driver';
const DRIVER_VERSION = '/proc/driver/nvidia/version';

export const TORCH_PROGRAM = beside('torch_speeds.py', import.meta.url);

/** Resolves to PyTorch's versions, or to why it is `missing`. */
async function findTorch(python, env, budget) {
  const run = await runBounded([python, TORCH_PROGRAM, 'facts'], env, budget.share(0.1).limitMs);
  return run.problem === undefined ? resultIn(run) : { missing: `Python ${run.problem}` };
}

async function findGpus(env, budget) {
  const program = beside('facts.js', import.meta.url);
  return { env, ...resultIn(await runBounded([process.execPath, program], env, budget.share(0.2).limitMs)) };
}

/** Resolves to what the parts of the report need to know, or to nothing if the backend cannot run. */
export async function survey(report, budget, options) {
  const { version } = JSON.parse(readFileSync(beside('../../package.json'), 'utf8'));
  report.say(`Tutti ${version} on Node ${process.versions.node}, ${process.arch}, ${availableParallelism()} cores`);
  // Every rank is on this host.
  const env = { ...process.env, NCCL_SOCKET_IFNAME: 'lo', GLOO_SOCKET_IFNAME: 'lo' };
  const torch = await findTorch(options.python, env, budget);
  const found = await report.attempt('opening the first GPU', budget, async () => {
    // PyTorch's own NCCL makes the comparison fair, and may be the only one on the machine.
    const tryTorchs = torch.library && !env.TUTTI_NCCL_LIBRARY;
    const first = tryTorchs ? await findGpus({ ...env, TUTTI_NCCL_LIBRARY: torch.library }, budget) : undefined;
    return first === undefined || first.refused !== undefined ? findGpus(env, budget) : first;
  });
  if (found === undefined) return undefined;
  // A machine that has a driver was meant to pass.
  if (found.refused !== undefined)
    return report.add(found.refused === NO_DRIVER ? 'skipped' : 'FAILED', `everything: ${scrub(found.refused)}`);

  const names = found.names.slice(0, options.gpus);
  const isDouble = names.some((name) => name.includes('Test Double'));
  if (isDouble) report.warnOfDouble();
  const models = [...new Set(names)].map((name) => `${names.filter((one) => one === name).length} x ${name}`);
  const driver = existsSync(DRIVER_VERSION) && /\d+\.\d+(\.\d+)?/.exec(readFileSync(DRIVER_VERSION, 'utf8'))?.[0];
  report.say(`${models.join(', ')}; driver ${driver || 'unknown'}, CUDA ${found.cuda}, NCCL ${found.nccl}`);
  if (torch.missing === undefined) {
    report.say(`PyTorch ${torch.version} on Python ${torch.python}, ${torch.nccl ? `NCCL ${torch.nccl}` : 'CPU only'}`);
    // Against the double, a PyTorch on the CPU at least exercises the comparison.
    if (!torch.nccl && !isDouble) torch.missing = 'this PyTorch finds no GPU, or has no NCCL';
  }

  const gpus = names.length;
  const onFirstGpu = { ...found.env, CUDA_VISIBLE_DEVICES: env.CUDA_VISIBLE_DEVICES?.split(',')[0] ?? '0' };
  return {
    gpus,
    isDouble,
    torch,
    env: found.env,
    /** The variables for ranks that share the first GPU, `direct` or `staged`. */
    sharing: (way) => ({ ...onFirstGpu, TUTTI_CUDA_SHARING: way }),
    /** A world of processes over NCCL with at least this many ranks. With too few GPUs, they pose as hosts on the first. */
    overNccl: (fewest) =>
      gpus >= fewest
        ? { ranks: gpus, env: found.env, posesAsHosts: false, title: `${gpus} processes, a GPU each` }
        : {
            ranks: fewest,
            env: { ...onFirstGpu, ...AS_HOSTS },
            posesAsHosts: true,
            title: `${fewest} processes on one GPU, over NCCL's sockets`,
          },
  };
}
