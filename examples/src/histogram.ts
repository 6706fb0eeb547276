/**
 * A histogram whose bins are spread over the ranks. Each counts all its samples in one call, whoever owns the bins.
 * tutti run -n 3 examples/dist/histogram.js
 */
import { init } from '@tutti/core';

const BINS = 12;
const SAMPLES = 600_000;
const comm = await init();
const histogram = await comm.array('u32', BINS);

const bins: number[] = [];
for (let i = comm.rank; i < SAMPLES; i += comm.size) bins.push(Math.floor(BINS * Math.sin(i) ** 2) % BINS);
await histogram.update('add', Uint8Array.from(bins), 1);

// `reduce` waits for every rank's updates.
const tallest = await histogram.reduce('max');
if (comm.rank === 0) {
  for (const [bin, count] of (await histogram.read(0, BINS)).entries())
    console.log(`from ${(bin / BINS).toFixed(2)}: ${String(count).padStart(6)} ${'#'.repeat((40 * count) / tallest)}`);
}
await histogram.close();
await comm.close();
