/** Order, handles and the buffers that they hold. */
import type { Communicator, Handle } from '@tutti/core';
import { prepare } from './exercise.js';
import { equal, ok, rejects, throws } from './expect.js';
import type { Scenarios } from './scenario.js';
import { compute, sleep } from './timing.js';

/** Runs `inspect` on rank 0 while the handle that `start` returns cannot have finished. */
async function whilePending(
  comm: Communicator,
  start: () => Handle<unknown>,
  inspect: (handle: Handle<unknown>) => Promise<void>,
): Promise<void> {
  if (comm.size === 1) return;
  if (comm.rank !== 0) await comm.recv(new Uint8Array(0), { from: 0 });
  const handle = start();
  if (comm.rank === 0) {
    await inspect(handle);
    for (let to = 1; to < comm.size; to++) await comm.send(new Uint8Array(0), { to });
  }
  await handle;
  ok(handle.done, 'it is done once it has resolved');
}

const ranksInThisThread = new Set<number>();

export const handles: Scenarios = {
  async 'many pending collectives run in call order, and can be awaited in any'(comm) {
    const calls = Array.from({ length: 200 }, (_, salt) =>
      prepare(comm, {
        collective: (['allReduce', 'allGather', 'broadcast'] as const)[salt % 3],
        count: salt % 50 ? 3 : 30_011,
        salt,
        buffers: 'alloc',
      }),
    );
    const settled: number[] = [];
    const handles = calls.map(({ start }) => start());
    // A failure shows where the handle is awaited.
    for (const [i, handle] of handles.entries())
      handle.then(
        () => settled.push(i),
        () => {},
      );
    for (let i = calls.length - 1; i >= 0; i--) void calls[i].check(await handles[i]);
    equal(settled, [...calls.keys()]);
  },

  'a handle is a promise that is not done until every rank has called': (comm) =>
    whilePending(
      comm,
      () => comm.barrier(),
      async (handle) => {
        await sleep(20);
        ok(handle instanceof Promise && handle.done === false, 'it is pending');
      },
    ),

  async 'bytes in use cannot be given to another operation, or freed'(comm) {
    const whole = comm.alloc('f32', 30);
    const [input, output, spare] = [0, 10, 20].map((start) => whole.subarray(start, start + 10));
    const other = await comm.dup();
    await whilePending(
      comm,
      () => comm.allReduce(input, { out: output }),
      async () => {
        throws(() => comm.allReduce(output.subarray(9)), 'ERR_BUFFER_BUSY', 'allReduce(f32 x 10, sum) still writes');
        throws(() => other.send(new Uint8Array(whole.buffer, output.byteOffset + 39, 1), { to: 0 }), 'ERR_BUFFER_BUSY');
        throws(() => comm.recv(input, { from: 0 }), 'ERR_BUFFER_BUSY', 'still reads');
        throws(() => comm.free(whole), 'ERR_BUFFER_BUSY');
        await Promise.all([comm.send(input, { to: 0 }), comm.recv(spare, { from: 0 })]);
      },
    );
    comm.free(whole);
    await other.close();
  },

  async 'waitSync blocks where the backend can, and otherwise leaves the operation running'(comm) {
    for (const count of [3, 300_007]) {
      for (const algorithm of [undefined, 'rs-ag'] as const) {
        const { start, check } = prepare(comm, { collective: 'allReduce', count, algorithm });
        const handle = start();
        if (!comm.capabilities.blocking) throws(() => handle.waitSync(), 'ERR_UNSUPPORTED');
        void check(comm.capabilities.blocking ? handle.waitSync() : await handle);
      }
    }
    if (!comm.capabilities.blocking) return;
    const part = comm.dup().waitSync();
    void part.sendObject(comm.rank, { to: (comm.rank + 1) % comm.size });
    equal(part.recvObject({ from: 'any' }).waitSync().value, (comm.rank + comm.size - 1) % comm.size);
    equal(part.allGatherObject(0).waitSync().length, comm.size);
    throws(() => part.recvObject({ from: 0, timeoutMs: 20 }).waitSync(), 'ERR_TIMEOUT');
    comm.barrier().waitSync();
    await part.close();
  },

  async 'a tight loop of awaits lets timers run'(comm) {
    let fired = 0;
    setTimeout(() => {
      fired = 1;
    }, 10);
    const limit = performance.now() + 20_000;
    while ((await comm.allReduce(fired, { op: 'min' })) === 0) ok(performance.now() < limit, 'the timer has run');
  },

  async 'close waits for an ignored handle, is idempotent, and leaves allocated arrays valid'(comm) {
    const data = comm.alloc('i32', 100_000).fill(1);
    if (comm.rank === 0) await sleep(20);
    void comm.allReduce(data);
    await Promise.all([comm.close(), comm[Symbol.asyncDispose]()]);
    equal([data[0], data.at(-1)], [comm.size, comm.size]);
    for (const call of [
      () => comm.barrier(),
      () => comm.alloc('u8', 1),
      () => comm.dup(),
      () => comm.sendObject(0, { to: 0 }),
    ])
      throws(call, 'ERR_CLOSED');
    comm.free(data);
  },

  async 'a freed array can be written without harm, and new ones are zeroed'(comm) {
    for (const length of [1, 1000, 100_000]) {
      const freed = comm.alloc('i32', length);
      comm.free(freed);
      throws(() => comm.free(freed), 'ERR_INVALID_ARGUMENT');
      freed.fill(-1);
      await comm.barrier();
      const fresh = comm.alloc('i32', length);
      ok(
        fresh.every((value) => value === 0),
        'it is zeroed',
      );
      equal((await comm.allReduce(fresh.fill(1), { algorithm: 'rs-ag' })).at(-1), comm.size);
    }
  },

  async 'a freed array is refused, with any part of it, whoever has its memory now'(comm) {
    for (const length of [5, 100_000]) {
      const freed = comm.alloc('f32', length);
      const part = freed.subarray(2);
      const isInHeap = freed.byteOffset > 0;
      ranksInThisThread.add(comm.rank);
      // Once its own thread has the memory back, a part of the old array is a part of the new one. So ranks that share a
      // thread allocate nothing between the free and the checks.
      await comm.barrier();
      if (comm.rank === 0) comm.free(freed);
      await comm.barrier();
      const others = comm.rank === 0 || ranksInThisThread.size > 1 ? undefined : comm.alloc('f32', length).fill(7);
      if (comm.rank === 0) {
        for (const array of isInHeap ? [freed, part, freed.subarray(1)] : [freed]) {
          throws(() => comm.allReduce(array), 'ERR_INVALID_ARGUMENT', '`data` has been freed');
          throws(() => comm.recv(array, { from: 0 }), 'ERR_INVALID_ARGUMENT', '`out` has been freed');
          throws(() => comm.allReduceBucketed([array]), 'ERR_INVALID_ARGUMENT', 'freed');
          throws(() => comm.allGatherObject({ array }), 'ERR_INVALID_ARGUMENT', 'freed');
          throws(() => comm.broadcastObject([array], { root: 0 }), 'ERR_INVALID_ARGUMENT', 'freed');
          throws(() => comm.sendObject(array, { to: 0 }), 'ERR_INVALID_ARGUMENT', 'freed');
        }
      }
      await comm.barrier();
      const fresh = others ?? comm.alloc('f32', length).fill(7);
      if (comm.rank === 0) throws(() => comm.allReduce(freed), 'ERR_INVALID_ARGUMENT', 'freed');
      equal((await comm.allReduce(fresh.subarray(1))).at(-1), 7 * comm.size);
    }
  },

  async 'a buffer that is transferred while pending is an error, not a wrong result'(comm) {
    if (comm.size === 1) return;
    const data = new Float32Array(200_000);
    if (comm.rank !== 0) await comm.recv(new Uint8Array(0), { from: 0 }).catch(() => {});
    const handle = comm.allReduce(data);
    if (comm.rank === 0) {
      structuredClone(data, { transfer: [data.buffer] });
      for (let to = 1; to < comm.size; to++) comm.send(new Uint8Array(0), { to }).catch(() => {});
    }
    await rejects(handle, 'ERR_ABORTED', 'transferred');
  },

  async 'stats count calls and the bytes that crossed'(comm) {
    await comm.broadcast(new Uint8Array(200_000), { root: 0 });
    await comm.allGatherObject(1);
    const { calls, bytesSent, bytesReceived } = comm.stats();
    equal(calls, 2);
    ok(comm.rank === 0 ? bytesReceived < 1000 : bytesReceived >= 200_000, 'the data was received once');
    equal(await comm.allReduce(bytesSent - bytesReceived), 0);
  },

  async 'waitMs counts the wait for a late peer, on the communicator that is awaited'(comm) {
    if (comm.size === 1) return;
    const startedAt = performance.now();
    const own = await comm.dup();
    // On a busy machine rank 0 may be as late as the rank that sleeps, so the ranks try until it has been early.
    for (let tries = 1, isLong = false; !isLong; tries++) {
      ok(tries <= 100, 'rank 0 has waited');
      const { waitMs } = comm.stats();
      if (comm.rank === 1) await sleep(20);
      await own.allReduce(new Float32Array(50_000));
      equal(comm.stats().waitMs, waitMs);
      isLong = await comm.broadcastObject(own.stats().waitMs >= 15, { root: 0 });
    }
    ok(own.stats().waitMs <= performance.now() - startedAt, 'no time is counted twice');
    await own.close();
  },

  async 'waitMs leaves out the time that the program spends beside a pending call'(comm) {
    await whilePending(
      comm,
      () => comm.barrier(),
      async () => {
        const { waitMs } = comm.stats();
        compute(5);
        await sleep(10);
        equal(comm.stats().waitMs, waitMs);
      },
    );
  },
};
