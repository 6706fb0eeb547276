// Tutti's speeds beside PyTorch's, and beside a copy within the GPU, each with its aim.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { resultIn, runBounded } from '../bounded.js';
import { beside, runWorld } from '../worlds.js';
import { TORCH_PROGRAM } from './machine.js';

/** Over NCCL's sockets, longer buffers would take most of the run's time. */
const MOST_SOCKET_BYTES = 2 ** 24;

const figure = (value) => value.toLocaleString('en', { maximumSignificantDigits: 3 });
const sizeText = (bytes) => (bytes >= 2 ** 20 ? `${bytes / 2 ** 20} MiB` : `${bytes / 2 ** 10} KiB`);

/**
 * The verdict and the text of one figure. `other` is what it is compared with, if that was measured. `aim` is the least
 * share of the other's speed that passes, if there is one. With `movedBytes`, a time is shown as a rate.
 */
export function compare(what, own, other, aim) {
  const speed = ({ us, movedBytes = 1 }) => movedBytes / us;
  const text = (one) => (one.movedBytes ? `${figure(speed(one) / 1000)} GB/s` : `${figure(one.us)} µs`);
  if (other.us === undefined) return ['', `${what}: ${text(own)}`];
  const share = speed(own) / speed(other);
  const line = `${what}: ${text(own)}, ${other.name} ${text(other)}; ${Math.floor(100 * share)}% of its speed`;
  return aim === undefined ? ['', line] : [share >= aim ? 'pass' : 'miss', `${line}, aim ${100 * aim}%`];
}

async function timeTutti({ mode, ranks, env }, job, budget) {
  const program = beside('timings.js', import.meta.url);
  const results = await runWorld(program, mode, ranks, JSON.stringify(job), env, budget.limitMs);
  const failed = results.find(({ error }) => error !== undefined);
  if (failed !== undefined) throw new Error(failed.error);
  return results[0];
}

async function timeTorch(python, { ranks, env, posesAsHosts }, job, budget) {
  const folder = mkdtempSync(join(tmpdir(), 'tutti-torch-'));
  const start = (_, rank) => {
    const argument = JSON.stringify({ ...job, rank, ranks, meeting: join(folder, 'meeting') });
    const own = posesAsHosts ? { ...env, NCCL_HOSTID: `torch-${rank}` } : env;
    return runBounded([python, TORCH_PROGRAM, 'time', argument], own, budget.limitMs);
  };
  const runs = await Promise.all(Array.from({ length: ranks }, start));
  rmSync(folder, { recursive: true });
  return runs.map(resultIn)[0];
}

export async function speeds(report, budget, machine, { bytes, rounds, python }) {
  const { torch, isDouble } = machine;
  const tutti = (world, job) => report.attempt(world.title, budget, () => timeTutti(world, job, budget));
  async function both(world, job) {
    const own = await tutti(world, job);
    if (own === undefined || torch.missing !== undefined) return [own, {}];
    const onDevice = { ...job, device: isDouble ? 'cpu' : 'cuda' };
    const timing = () => timeTorch(python, world, onDevice, budget);
    return [own, (await report.attempt(`PyTorch, ${world.title}`, budget, timing)) ?? {}];
  }
  const besideTorch = (what, [own, theirs], key, aim, movedBytes) =>
    report.add(...compare(what, { us: own[key], movedBytes }, { name: 'PyTorch', us: theirs[key], movedBytes }, aim));
  function shortCalls(title, times) {
    for (const way of ['awaited', 'queued']) besideTorch(`${way} allReduce of 1 KiB, ${title}`, times, way, 1);
  }

  if (torch.missing !== undefined) report.add('skipped', `the comparisons with PyTorch: ${torch.missing}`);
  const one = { title: '1 rank', mode: 'initAll', ranks: 1, env: machine.env };
  const alone = await both(one, { measures: ['folds', 'copy', 'short'], bytes, rounds });
  if (alone[0] !== undefined) {
    for (const dtype of ['f32', 'bf16', 'f16']) {
      // A fold reads two buffers and writes one.
      besideTorch(`${dtype} sum of ${sizeText(bytes)}`, alone, `${dtype} 0`, 0.95, 3 * bytes);
      besideTorch(`${dtype} sum, one operand shifted`, alone, `${dtype} 1`, 0.95, 3 * bytes);
    }
    shortCalls(one.title, alone);
  }

  const world = { ...machine.overNccl(2), mode: 'processes' };
  const longBytes = world.posesAsHosts ? Math.min(bytes, MOST_SOCKET_BYTES) : bytes;
  const together = await both(world, { measures: ['short', 'long'], bytes: longBytes, rounds });
  if (together[0] !== undefined) {
    shortCalls(world.title, together);
    for (const dtype of ['f32', 'bf16'])
      besideTorch(`${dtype} allReduce of ${sizeText(longBytes)}, ${world.title}`, together, `long ${dtype}`);
  }

  const copy = { name: 'a copy', us: alone[0]?.copy, movedBytes: 2 * bytes };
  for (const mode of ['threads', 'processes']) {
    const title = `2 ${mode} on one GPU${mode === 'processes' ? ', by CUDA IPC' : ''}`;
    const times = await tutti(
      { title, mode, ranks: 2, env: machine.sharing('direct') },
      { measures: ['long'], bytes, rounds },
    );
    if (times === undefined) continue;
    // It reads two buffers and writes two.
    const own = { us: times['long f32'], movedBytes: 4 * bytes };
    report.add(...compare(`f32 allReduce of ${sizeText(bytes)}, ${title}`, own, copy, 0.5));
  }
}
