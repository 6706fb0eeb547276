// The fold kernel beside a copy, and our allreduce beside the same call from C.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { AS_HOSTS, beside, runWorld } from './worlds.js';

/** Where a bundle has it. */
export const PACKED_BASELINE = 'baseline/allreduce';
const MIB = 2 ** 20;

export async function buildBaseline() {
  if (existsSync(beside(PACKED_BASELINE))) return beside(PACKED_BASELINE);
  const { compile } = await import('../double/build.js');
  return compile(beside('baseline'), 'allreduce', ['-ldl']);
}

const verdict = (met) => (met ? 'met' : 'MISSED');

/** With one GPU, NCCL gets two processes on it, as a lone rank would give it nothing to do. `first` shows only that GPU. */
export async function bench(gpus, mostBytes, rounds, first) {
  const sizes = [];
  for (let bytes = mostBytes; bytes >= 1024; bytes /= 4) sizes.unshift(bytes);
  const timings = async (mode, count, env) => {
    const [result] = await runWorld(beside('bench-rank.js'), mode, count, JSON.stringify({ sizes, rounds }), env);
    if (result.error) throw new Error(result.error);
    return result;
  };
  const [mode, ranks, env] =
    gpus > 1 ? ['threads', gpus, process.env] : ['processes', 2, { ...process.env, ...first, ...AS_HOSTS }];
  const ours = await timings(mode, ranks, env);
  const shared = await timings('threads', 2, { ...process.env, ...first, TUTTI_CUDA_SHARING: 'direct' });
  const args = [mode, ranks, rounds, ...sizes].map(String);
  const printed = execFileSync(await buildBaseline(), args, { env, encoding: 'utf8' });
  const theirs = [...printed.matchAll(/^took (\S+)$/gm)].map(([, time]) => Number(time));

  // A fold of two buffers moves each byte three times, and a copy twice.
  const [fold, copy] = [(3 * mostBytes) / shared.fold / 1000, (2 * mostBytes) / shared.copy / 1000];
  console.log(
    `\nf32 fold of ${mostBytes} bytes: ${fold.toFixed(1)} GB/s. Device-to-device copy: ${copy.toFixed(1)} GB/s.`,
  );
  console.log(`That is ${((100 * fold) / copy).toFixed(0)}%; the aim of 85% is ${verdict(fold >= 0.85 * copy)}.`);
  const among = gpus > 1 ? `${gpus} GPUs` : '2 processes on one GPU, over loopback';
  console.log(`\nf32 allreduce by NCCL among ${among}, in microseconds. The aim is to be within 3% of C from 1 MiB.`);
  console.log('The last column is 2 threads that share a GPU, without NCCL.');
  const rows = sizes.map((bytes, i) => {
    const ratio = ours.allReduce[i] / theirs[i];
    return [
      bytes,
      ours.allReduce[i].toFixed(1),
      theirs[i].toFixed(1),
      ratio.toFixed(3),
      bytes < MIB ? '' : verdict(ratio <= 1.03),
      shared.allReduce[i].toFixed(1),
    ];
  });
  for (const row of [['bytes', 'Tutti', 'C', 'ratio', 'aim', 'same GPU'], ...rows])
    console.log(row.map((cell) => String(cell).padStart(12)).join(''));
}
