import type { Communicator } from '@tutti/core';

/** The bytes of data that the mean rank sends during `work`, which the ranks start together. */
export async function sentBytes(comm: Communicator, work: () => Promise<void>): Promise<number> {
  await comm.barrier();
  const before = comm.stats().bytesSent;
  await work();
  return comm.allReduce(comm.stats().bytesSent - before, { op: 'avg' });
}
