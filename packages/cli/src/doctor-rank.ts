import type { Communicator, Selection } from '@tutti/core';

/** One rank of the doctor's trial job. */
export default async function trial(comm: Communicator): Promise<Selection> {
  const data = Float32Array.from({ length: 100_000 }, (_, i) => i + comm.rank);
  await comm.allReduce(data);
  const wrong = data.findIndex((value, i) => value !== comm.size * i + (comm.size * (comm.size - 1)) / 2);
  if (wrong >= 0) throw new Error(`allReduce gave ${data[wrong]} at index ${wrong}`);
  return comm.selection;
}
