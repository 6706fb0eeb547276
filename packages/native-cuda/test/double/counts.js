// One rank's counts of launches and waits, for each of a few kinds of work.
import { prepareBusy } from '../gpu/busy.js';
import { startCounting, until } from './trace.js';

async function count(work) {
  const counts = startCounting();
  await work();
  return counts();
}

/** Rank 0's device is stalled, so nothing can finish. Returns what it has launched by then, and what in all. */
async function whileStalled(comm, calls, copies, start) {
  const busy = await prepareBusy(comm);
  if (comm.rank === 0) busy.start();
  const counts = startCounting();
  const work = start();
  // The kernel that unpacks a bucket follows its call, once NCCL has launched that.
  const hasLaunched = ({ nccl, fold, copy_ranges = 0 }) => (nccl ?? fold) >= calls && copy_ranges >= copies;
  if (comm.rank === 0) await until(() => hasLaunched(counts()));
  const stalled = counts();
  await Promise.all([busy.finish(), work]);
  return { stalled, inAll: counts() };
}

export default async function main(comm) {
  const { device, rank } = comm;
  const buffers = Array.from({ length: 1000 }, () => device.alloc('f32', 256));
  const [long, other, pinned] = [
    device.alloc('f16', 2 ** 15),
    device.alloc('f16', 2 ** 15),
    comm.alloc('f16', 2 ** 15),
  ];
  const exchange = () => comm.sendRecv(long, other, { to: 1 - rank, from: 1 - rank });
  await comm.allReduce(buffers[0]);
  await exchange();
  const results = {
    message: await count(exchange),
    shifted: await count(() => device.reduce('sum', long.subarray(1), other)),
    pinned: await count(() => device.readInto(long, pinned)),
    bucket: await count(() => comm.allReduceBucketed(buffers)),
  };
  comm.free(pinned);
  if (comm.selection.details.transport.startsWith('staged')) return results;
  const queue = () => Promise.all(buffers.slice(0, 32).map((buffer) => comm.allReduce(buffer)));
  return {
    ...results,
    queued: await whileStalled(comm, 32, 0, queue),
    buckets: await whileStalled(comm, 4, 8, () =>
      comm.allReduceBucketed(buffers.slice(0, 64), { bucketBytes: 2 ** 14 }),
    ),
  };
}
