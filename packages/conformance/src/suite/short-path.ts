/** Ordinary programs stay on the short path. These count calls, and time nothing. */
import { customOp, type Communicator, type Handle } from '@tutti/core';
import { DTYPES, type OpName } from '../reference/arithmetic.js';
import { hash } from '../reference/data.js';
import { exercise, COLLECTIVE_NAMES } from './exercise.js';
import { equal, ok } from './expect.js';
import { ring, sharesHeap, type Scenarios } from './scenario.js';

/**
 * Runs `work`, and checks that exactly `slow` of its calls could not take the short path. A backend without a short
 * path must count them all as slow.
 */
async function expectSlow(comm: Communicator, slow: number, work: () => Promise<void>): Promise<void> {
  const hasShortPath = sharesHeap(comm);
  const before = comm.stats();
  await work();
  const after = comm.stats();
  ok(after.calls > before.calls, 'it made calls');
  equal(after.slowCalls - before.slowCalls, hasShortPath ? slow : after.calls - before.calls);
}

export const shortPath: Scenarios = {
  'every collective, dtype and op takes the short path, at lengths that never repeat': (comm) =>
    expectSlow(comm, 0, async () => {
      const ops: Record<'f' | 'i', OpName[]> = {
        f: ['sum', 'prod', 'min', 'max', 'preMulSum'],
        i: ['sum', 'min', 'and', 'or', 'xor', 'preMulSum'],
      };
      const dtypes = DTYPES;
      const names = COLLECTIVE_NAMES;
      for (let salt = 0; salt < dtypes.length * names.length; salt++) {
        const pick = <const T>(list: readonly T[], choice: number): T => list[hash(salt, choice) % list.length];
        const dtype = dtypes[salt % dtypes.length];
        const collective = names[Math.floor(salt / dtypes.length)];
        await exercise(comm, {
          collective,
          dtype,
          op: pick(ops[dtype.includes('f') ? 'f' : 'i'], 0),
          count: 1 + salt + pick([0, 0, 1000, 9000], 1),
          buffers: pick(['alloc', 'plain', 'mixed'], 2),
          place: collective === 'allToAll' ? 'out' : pick(['in', 'out', 'fresh'], 3),
          root: salt,
          salt,
        });
      }
    }),

  'numbers, messages and every option but `algorithm` take the short path': (comm) =>
    expectSlow(comm, 0, async () => {
      const { rank, size } = comm;
      const { signal } = new AbortController();
      const data = comm.alloc('f64', 20_000);
      const out = new Float64Array(20_000);
      for (let step = 0; step < 20; step++) {
        const options = { label: `step ${step}`, timeoutMs: 60_000 + step, signal, reproducible: step % 2 === 0 };
        equal(await comm.allReduce(step + 0.5, { ...options, op: 'avg' }), step + 0.5);
        equal(await comm.exclusiveScan(BigInt(step), options), BigInt(rank * step));
        equal(await comm.scan(1, { op: 'sum' }), rank + 1);
        equal(await comm.broadcast(step + rank, { ...options, root: 0 }), step);
        equal(await comm.broadcast(BigInt(rank), { root: size - 1 }), BigInt(size - 1));
        equal((await comm.allGather(step + rank, options)).at(-1), step + size - 1);
        equal((await comm.allGather(BigInt(rank))).at(-1), BigInt(size - 1));
        await comm.barrier(options);
        const [edge, halo] = [data, out].map((array) => array.subarray(step, step + 2 + 2 * step ** 3));
        await comm.sendRecv(edge.fill(rank), halo, { ...ring(comm), signal, timeoutMs: 60_000 });
        await Promise.all([comm.recv(edge, { from: ring(comm).from }), comm.send(halo, { to: ring(comm).to })]);
        equal(edge.at(-1), (rank + 2 * size - 2) % size);
      }
    }),

  async 'a pending receive and a window push no other call off the short path'(comm) {
    const { to, from } = ring(comm);
    const stop = comm.recv(new Uint8Array(1), { from, tag: 1 });
    const win = await comm.window('i32', 1);
    await expectSlow(comm, 0, async () => {
      for (let step = 1; step < 20; step++) {
        const out = new Int32Array(step);
        await comm.sendRecv(await comm.allReduce(new Int32Array(step).fill(step)), out, { to, from });
        equal(out.at(-1), step * comm.size);
      }
    });
    await Promise.all([stop, comm.send(new Uint8Array(1), { to, tag: 1 }), win.close()]);
  },

  'a forced algorithm, a custom op and a long block are counted as slow': (comm) =>
    expectSlow(comm, 3, async () => {
      await comm.allReduce(1, { algorithm: 'rs-ag' });
      await comm.allReduce(1, { op: customOp(() => {}, { name: 'first' }) });
      await comm.allReduce(new Uint8Array(2 ** 20));
      await comm.allReduce(new Uint8Array(2 ** 20 + 1));
    }),

  async 'only a call whose peers are late is counted as waiting'(comm) {
    if (!sharesHeap(comm) || comm.size === 1) return;
    const waited = (start: () => Handle<unknown>): [done: boolean, waits: number, Handle<unknown>] => {
      const before = comm.stats().waitedCalls;
      const handle = start();
      return [handle.done, comm.stats().waitedCalls - before, handle];
    };
    const signal = new Uint8Array(0);
    if (comm.rank > 0) {
      const [done, count, handle] = waited(() => comm.allReduce(1));
      await comm.send(signal, { to: 0 });
      await comm.send(Uint8Array.of(7), { to: 0, tag: 1 });
      equal([done, count, await handle], [false, 1, comm.size]);
    } else {
      for (let from = 1; from < comm.size; from++) await comm.recv(signal, { from });
      const [done, count, handle] = waited(() => comm.allReduce(1));
      equal([done, count, await handle], [true, 0, comm.size]);
    }
    await comm.barrier();
    if (comm.rank === 0) equal(waited(() => comm.recv(new Uint8Array(1), { from: 1, tag: 1 })).slice(0, 2), [true, 0]);
  },

  async 'a message that is already there is not waited for, also after one that was probed'(comm) {
    if (!sharesHeap(comm) || comm.size === 1) return;
    // The ranks meet on another communicator, since a wait on this one would poll its messages.
    const other = await comm.dup();
    if (comm.rank === 1) await comm.send(Uint8Array.of(5), { to: 0 });
    if (comm.rank === 0) {
      await comm.probe({ from: 1 });
      await comm.recv(new Uint8Array(1), { from: 1 });
    }
    await other.barrier();
    if (comm.rank === 1) await comm.send(Uint8Array.of(7), { to: 0 });
    await other.barrier();
    await other.close();
    if (comm.rank !== 0) return;
    const [before, out] = [comm.stats().waitedCalls, new Uint8Array(1)];
    await comm.recv(out, { from: 1 });
    equal([out[0], comm.stats().waitedCalls - before], [7, 0]);
  },

  async 'more communicators than a rank has stages reduce plain arrays, in turn and at once'(comm) {
    const all: Communicator[] = [];
    for (let i = 0; i < 7; i++) all.push(await comm.dup());
    const reduce = (own: Communicator, i: number): Promise<void> =>
      exercise(own, { collective: i % 2 ? 'allReduce' : 'allGather', count: 50_021 + i, salt: i });
    for (const [i, own] of all.entries()) await reduce(own, i);
    await Promise.all(all.map(reduce));
    for (const own of all) await own.close();
  },
};
