/**
 * One rank of a histogram, timed with some indices and then with ten times as many. The argument is the smaller number
 * of indices, and is also the number of cells on each rank.
 */
import { init } from '@tutti/core';
import { median } from '../running.js';
import { fillUniform, timePass } from './indices.js';

const comm = await init();
const count = Number(process.argv[2]);
const table = await comm.array('u32', count * comm.size);
const indices = new Uint32Array(10 * count);
fillUniform(indices, comm.rank, table.length);
table.local.fill(1);
await comm.barrier();
const before = process.memoryUsage.rss();

async function measure(some: Uint32Array): Promise<{ ms: number; mib: number }> {
  const pass = (): Promise<number> => timePass(comm, () => table.update('add', some, 1));
  const ms = median([await pass(), await pass(), await pass()]);
  const mib = Math.max(0, process.resourceUsage().maxRSS * 1024 - before) / 2 ** 20;
  return { ms, mib: await comm.allReduce(mib, { op: 'max' }) };
}

const sizes = [await measure(indices.subarray(0, count)), await measure(indices)];
if ((await table.reduce()) !== (34 * count * comm.size) % 2 ** 32) throw new Error('an update was lost.');
if (comm.rank === 0) console.log(JSON.stringify({ sizes }));
await comm.close();
