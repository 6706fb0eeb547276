// Rank 1's process is killed while collectives on its memory are queued behind other work. The others must go on.
import { equal, rejects, sleep } from '@tutti/conformance/internal';
import { prepareBusy } from './busy.js';

const LENGTH = 2 ** 16;

export default async function main(comm) {
  const { device, rank } = comm;
  const own = () => device.upload(new Int32Array(LENGTH).fill(rank + 1));
  // After this call the ranks are connected, and rank 0 has mapped what it maps.
  const [buffer, busy] = [await comm.allReduce(await own()), await prepareBusy(comm)];
  const side = await comm.dup();
  if (rank === 0) busy.start();
  const calls = Promise.all([0, 1, 2].map(() => comm.allGather(buffer)));
  const failed = rejects(calls, 'ERR_PEER_LOST');
  // A slow rank may still be in the barrier when rank 1 dies.
  await side.barrier().catch(() => {});
  await sleep(50);
  if (rank === 1) process.kill(process.pid, 'SIGKILL');
  while (comm.error === undefined) await sleep(5);
  await Promise.all([busy.finish(), failed]);

  const next = await comm.shrink();
  const sum = await next.allReduce(await own());
  equal(await device.read(sum, LENGTH - 1), [next.parentRanks.reduce((total, other) => total + other + 1, 0)]);
  await Promise.all([next.close(), side.close()]);
  return { transport: comm.selection.details.transport };
}
