// The fold kernel beside a copy, and our allreduce beside the same call from C.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { beside, runWorld } from './worlds.js';

/** Where a bundle has it. */
export const PACKED_BASELINE = 'baseline/allreduce';
const MIB = 2 ** 20;

export async function buildBaseline() {
  if (existsSync(beside(PACKED_BASELINE))) return beside(PACKED_BASELINE);
  const { compile } = await import('../double/build.js');
  return compile(beside('baseline'), 'allreduce', ['-ldl']);
}

const verdict = (met) => (met ? 'met' : 'MISSED');

export async function bench(ranks, mostBytes, rounds) {
  const sizes = [];
  for (let bytes = mostBytes; bytes >= 1024; bytes /= 4) sizes.unshift(bytes);
  const [ours] = await runWorld(beside('bench-rank.js'), 'threads', ranks, JSON.stringify({ sizes, rounds }));
  if (ours.error) throw new Error(ours.error);
  const printed = execFileSync(await buildBaseline(), [ranks, rounds, ...sizes].map(String), { encoding: 'utf8' });
  const theirs = [...printed.matchAll(/^took (\S+)$/gm)].map(([, time]) => Number(time));

  // A fold of two buffers moves each byte three times, and a copy twice.
  const [fold, copy] = [(3 * mostBytes) / ours.fold / 1000, (2 * mostBytes) / ours.copy / 1000];
  console.log(
    `\nf32 fold of ${mostBytes} bytes: ${fold.toFixed(1)} GB/s. Device-to-device copy: ${copy.toFixed(1)} GB/s.`,
  );
  console.log(`That is ${((100 * fold) / copy).toFixed(0)}%; the aim of 85% is ${verdict(fold >= 0.85 * copy)}.`);
  console.log(`\nf32 allreduce on ${ranks} GPUs, microseconds. The aim is to be within 3% of C from 1 MiB.`);
  const rows = sizes.map((bytes, i) => {
    const ratio = ours.allReduce[i] / theirs[i];
    return [
      bytes,
      ours.allReduce[i].toFixed(1),
      theirs[i].toFixed(1),
      ratio.toFixed(3),
      bytes < MIB ? '' : verdict(ratio <= 1.03),
    ];
  });
  for (const row of [['bytes', 'Tutti', 'C', 'ratio', 'aim'], ...rows])
    console.log(row.map((cell) => String(cell).padStart(12)).join(''));
}
