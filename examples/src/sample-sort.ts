/**
 * Sorts numbers that are spread over the ranks, so that each rank ends with one range of them.
 * tutti run -n 4 examples/dist/sample-sort.js
 */
import { init } from '@tutti/core';

const KEYS = 250_000;
const SAMPLES = 64;
const comm = await init();
const keys = Float64Array.from({ length: KEYS }, (_, i) => Math.sin(comm.rank * KEYS + i) ** 3);

// Evenly spaced samples from every rank give splitters that share the keys out about equally.
const own = Float64Array.from({ length: SAMPLES }, (_, i) => keys[Math.floor(((i + 0.5) * KEYS) / SAMPLES)]);
const samples = (await comm.allGather(own)).sort();
const splitters = samples.filter((_, i) => i > 0 && i % SAMPLES === 0);
const owners = keys.map((key) => splitters.findLastIndex((splitter) => splitter <= key) + 1);

const { keys: data } = await comm.shuffle({ keys }, owners);
data.sort();

const start = await comm.exclusiveScan(data.length);
console.log(`rank ${comm.rank} holds places ${start} to ${start + data.length - 1}: ${data[0]} to ${data.at(-1)}`);
await comm.close();
