/**
 * FT of the NAS Parallel Benchmarks, at class S: a diffusion equation on 64^3 cells, solved by Fourier transforms. It checks
 * itself against the checksums that NASA publishes with the benchmark.
 * tutti run -n 4 examples/dist/nas-ft/main.js
 */
import { init, type Grid } from '@tutti/core';
import { transform } from './fft.js';

const [SIDE, ALPHA, TOLERANCE] = [64, 1e-6, 1e-12];
const PUBLISHED = [
  [5.546087004964e2, 4.845363331978e2],
  [5.546385409189e2, 4.865304269511e2],
  [5.546148406171e2, 4.883910722336e2],
  [5.545423607415e2, 4.901273169046e2],
  [5.544255039624e2, 4.917475857993e2],
  [5.542683411902e2, 4.932597244941e2],
];

/** The benchmark's random numbers, from number `first` on: each is 5^13 times the last, modulo 2^46. */
function fillRandomly(cells: Float64Array, first: number): void {
  const [multiplier, modulus] = [5n ** 13n, 2n ** 46n];
  let state = 314159265n;
  for (let left = first, power = multiplier; left > 0; left >>= 1, power = power ** 2n % modulus)
    if (left % 2 === 1) state = (state * power) % modulus;
  for (let i = 0; i < cells.length; i++) {
    state = (state * multiplier) % modulus;
    cells[i] = Number(state) / 2 ** 46;
  }
}

/** One step of time, which damps each frequency by the square of its wave number. */
function diffuse(spectrum: Float64Array, { shape, start, strides }: Grid<'f64'>): void {
  const damping = (axis: number, index: number): number => {
    const wave = ((start[axis] + index + SIDE / 2) % SIDE) - SIDE / 2;
    return Math.exp(-4 * ALPHA * Math.PI ** 2 * wave ** 2);
  };
  for (let k = 0; k < shape[0]; k++)
    for (let j = 0; j < shape[1]; j++)
      for (let i = 0; i < 2 * shape[2]; i++)
        spectrum[k * strides[0] + j * strides[1] + i] *= damping(0, k) * damping(1, j) * damping(2, i >> 1);
}

/** This rank's part of the sum of 1,024 scattered cells. */
function checksumOf({ local, shape, start, strides }: Grid<'f64'>): Float64Array {
  const sum = new Float64Array(2);
  for (let n = 1; n <= 1024; n++) {
    const k = ((5 * n) % SIDE) - start[0];
    const at = k * strides[0] + ((3 * n) % SIDE) * strides[1] + (n % SIDE) * strides[2];
    if (k >= 0 && k < shape[0]) for (const part of [0, 1]) sum[part] += local[at + part] / SIDE ** 3;
  }
  return sum;
}

const comm = await init();
// The axes are z, y, x and the two parts of a complex number. One grid is split along z, and the other along y.
const planes = await comm.grid('f64', [SIDE, SIDE, SIDE, 2], { ranks: [0, 1, 1, 1] });
const slabs = await comm.grid('f64', [SIDE, SIDE, SIDE, 2], { ranks: [1, 0, 1, 1] });

fillRandomly(planes.local, planes.start[0] * planes.strides[0]);
for (const axis of [2, 1]) transform(planes, axis, -1);
await planes.copyTo(slabs);
transform(slabs, 0, -1);
const spectrum = slabs.local.slice();

let worst = 0;
for (const [step, [real, imaginary]] of PUBLISHED.entries()) {
  diffuse(spectrum, slabs);
  slabs.local.set(spectrum);
  transform(slabs, 0, 1);
  await slabs.copyTo(planes);
  for (const axis of [1, 2]) transform(planes, axis, 1);
  const sum = await comm.allReduce(checksumOf(planes));
  worst = Math.max(worst, Math.hypot(sum[0] - real, sum[1] - imaginary) / Math.hypot(real, imaginary));
  if (comm.rank === 0) console.log(`step ${step + 1}: checksum ${sum[0].toFixed(10)} ${sum[1].toFixed(10)}`);
}

const isVerified = worst <= TOLERANCE;
if (comm.rank === 0)
  console.log(`${isVerified ? 'Verified' : 'NOT verified'}: the largest relative error is ${worst.toExponential(1)}.`);
await comm.close();
if (!isVerified) process.exitCode = 1;
