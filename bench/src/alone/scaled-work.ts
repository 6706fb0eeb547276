/** Work whose time and memory should grow in step with its amount. It runs on every rank. */
import type { Communicator } from '@tutti/core';
import { timeOf } from './timing.js';

/** Makes what `count` of the work needs, and returns one run of it. */
type Work = (comm: Communicator, count: number) => () => Promise<unknown>;

const mebibytes: Work = (comm, count) => {
  const data = comm.alloc('f32', count * 2 ** 18).fill(1);
  return () => comm.allReduce(data, { op: 'max' });
};

/** Many pending allreduces. The other ranks start only once rank 0 has made all its calls. */
const handles: Work = (comm, count) => {
  const arrays = Array.from({ length: count }, () => new Float32Array(16));
  return async () => {
    if (comm.rank > 0) await comm.recvObject({ from: 0 });
    const pending = arrays.map((array) => comm.allReduce(array));
    for (let to = 1; comm.rank === 0 && to < comm.size; to++) await comm.sendObject(0, { to });
    await Promise.all(pending);
  };
};

/** Many messages, each with a tag of its own. All are sent before the first is received. */
const messages =
  (isReversed: boolean): Work =>
  (comm, count) => {
    const data = new Float32Array(2);
    const out = new Float32Array(2);
    const to = (comm.rank + 1) % comm.size;
    const from = (comm.rank + comm.size - 1) % comm.size;
    return async () => {
      const sends = Array.from({ length: count }, (_, tag) => comm.send(data, { to, tag }));
      await comm.barrier();
      for (let i = 0; i < count; i++) await comm.recv(out, { from, tag: isReversed ? count - 1 - i : i });
      await Promise.all(sends);
    };
  };

const communicators: Work = (comm, count) => async () => {
  const open = [] as Communicator[];
  const data = new Float32Array(16);
  while (open.length < count) open.push(await comm.dup());
  for (const one of open) await one.allReduce(data);
  for (const one of open) await one.close();
};

/** Each kind of work, and its usual amount. */
export const WORK: Readonly<Record<string, readonly [Work, number]>> = {
  'MiB in one allreduce': [mebibytes, 64],
  'pending handles': [handles, 10_000],
  'messages, received in order': [messages(false), 4000],
  'messages, received in reverse': [messages(true), 4000],
  'open communicators': [communicators, 200],
};

/** Returns the time of one run, in milliseconds. */
export default (comm: Communicator, { name, count }: { name: string; count: number }): Promise<number> | number =>
  name === 'start' ? 0 : timeOf(comm, 7, WORK[name][0](comm, count));
