/**
 * A histogram whose bins are spread over the ranks. Each counts its samples straight into the rank that owns the bin.
 * tutti run -n 3 examples/dist/histogram.js
 */
import { init } from '@tutti/core';

const [BINS_PER_RANK, SAMPLES] = [4, 600_000];
const comm = await init();
const bins = BINS_PER_RANK * comm.size;
const win = await comm.window('u32', BINS_PER_RANK);

for (let i = comm.rank; i < SAMPLES; i += comm.size) {
  const bin = Math.floor(bins * Math.sin(i) ** 2) % bins;
  win.at(Math.floor(bin / BINS_PER_RANK)).post('add', bin % BINS_PER_RANK, 1);
}
// The flush lands this rank's posts, and the barrier waits for everyone's.
await win.flush();
await comm.barrier();

const counts = await comm.gather(win.local, { root: 0 });
counts?.forEach((count, bin) => {
  const bar = '#'.repeat(Math.ceil((40 * count) / Math.max(...counts)));
  console.log(`from ${(bin / bins).toFixed(2)}: ${String(count).padStart(6)} ${bar}`);
});
await win.close();
await comm.close();
