// Runs the mappings that docs/migrating.md gives in its tables and its prose. Each expects what the MPI call would give.
import { setImmediate } from 'node:timers/promises';
import { customOp, initAll } from '@tutti/core';
import { expect, test } from 'vitest';

/** Runs `body` on three ranks, and resolves to their results with each typed array as an Array. */
async function onRanks(body) {
  const comms = await initAll(3, { backend: 'wasm-cpu', timeoutMs: 20_000 });
  try {
    const results = await Promise.all(comms.map(body));
    return results.map((result) => (ArrayBuffer.isView(result) ? Array.from(result) : result));
  } finally {
    await Promise.all(comms.map((comm) => comm.close()));
  }
}

const onAll = (value) => [value, value, value];
/** The ranks have [1, 2, 3], [11, 12, 13] and [21, 22, 23]. */
const dataOf = ({ rank }) => Int32Array.of(1, 2, 3).map((value) => 10 * rank + value);
const JOINED = [1, 2, 3, 11, 12, 13, 21, 22, 23];
const withOp = (op) => (comm) => comm.allReduce(dataOf(comm), { op });

const complexProduct = customOp(
  (left, right) => {
    for (let i = 0; i < left.length; i += 2) {
      left.set([left[i] * right[i] - left[i + 1] * right[i + 1], left[i] * right[i + 1] + left[i + 1] * right[i]], i);
    }
  },
  { name: 'complexProduct', width: 2 },
);

// prettier-ignore
test.each([
  ['MPI_Allreduce', withOp('sum'), onAll([33, 36, 39])],
  ['MPI_Reduce', (comm) => comm.reduce(dataOf(comm), { root: 1 }), [undefined, [33, 36, 39], undefined]],
  ['MPI_Bcast', (comm) => comm.broadcast(dataOf(comm), { root: 1 }), onAll([11, 12, 13])],
  ['MPI_Allgather', (comm) => comm.allGather(dataOf(comm)), onAll(JOINED)],
  ['MPI_Gather', (comm) => comm.gather(dataOf(comm), { root: 0 }), [JOINED, undefined, undefined]],
  ['MPI_Scatter', (comm) => comm.scatter(comm.rank ? undefined : dataOf(comm), { root: 0, out: new Int32Array(1) }), [[1], [2], [3]]],
  ['MPI_Reduce_scatter_block', (comm) => comm.reduceScatter(dataOf(comm)), [[33], [36], [39]]],
  ['MPI_Reduce_scatter', (comm) => comm.reduceScatter(dataOf(comm), { counts: [2, 0, 1] }), [[33, 36], [], [39]]],
  ['MPI_Allgatherv', (comm) => comm.allGather(dataOf(comm).slice(0, comm.rank), { counts: [0, 1, 2] }), onAll([11, 21, 22])],
  ['MPI_Alltoall', (comm) => comm.allToAll(dataOf(comm)), [[1, 11, 21], [2, 12, 22], [3, 13, 23]]],
  ['MPI_Alltoallv', (comm) => comm.allToAll(dataOf(comm), { sendCounts: [0, 1, 2], recvCounts: onAll(comm.rank) }), [[], [1, 11, 21], [2, 3, 12, 13, 22, 23]]],
  ['MPI_Scan', (comm) => comm.scan(dataOf(comm)), [[1, 2, 3], [12, 14, 16], [33, 36, 39]]],
  ['MPI_Exscan', (comm) => comm.exclusiveScan(dataOf(comm)), [[0, 0, 0], [1, 2, 3], [12, 14, 16]]],
  ['MPI_PROD', withOp('prod'), onAll([231, 528, 897])],
  ['MPI_MIN', withOp('min'), onAll([1, 2, 3])],
  ['MPI_MAX', withOp('max'), onAll([21, 22, 23])],
  ['ncclAvg', (comm) => comm.allReduce(comm.rank, { op: 'avg' }), onAll(1)],
  ['MPI_BAND', withOp('and'), onAll([1, 0, 1])],
  ['MPI_BOR', withOp('or'), onAll([31, 30, 31])],
  ['MPI_BXOR', withOp('xor'), onAll([31, 24, 25])],
  ['MPI_BOR of a bigint', (comm) => comm.allReduce(1n << BigInt(comm.rank), { op: 'or' }), onAll(7n)],
  ['a complex product', (comm) => comm.allReduce(Float64Array.of(1, comm.rank + 1), { op: complexProduct }), onAll([-10, 0])],
  ["mpi4py's bcast", (comm) => comm.broadcastObject({ from: comm.rank }, { root: 2 }), onAll({ from: 2 })],
])('%s', async (_, body, expected) => expect(await onRanks(body)).toEqual(expected));

test('a gather whose counts only the root has is an error', async () => {
  const gather = (comm) =>
    comm.gather(new Int32Array(comm.rank + 1), { root: 0, counts: comm.rank === 0 ? [1, 2, 3] : undefined });
  expect(await onRanks((comm) => gather(comm).catch(({ code }) => code))).toEqual(onAll('ERR_MISMATCH'));
});

test('all_reduce_coalesced', async () => {
  const results = await onRanks(async (comm) => {
    const list = [dataOf(comm), Float64Array.of(comm.rank / 2)];
    await comm.allReduceBucketed(list);
    return list.flatMap((array) => [...array]);
  });
  expect(results).toEqual(onAll([33, 36, 39, 1.5]));
});

test('MPIX_Comm_revoke fails only the copy from MPI_Comm_dup, and MPIX_Comm_shrink replaces it', async () => {
  const results = await onRanks(async (comm) => {
    const copy = await comm.dup();
    if (comm.rank === 1) copy.abort();
    const code = await copy.barrier().catch((error) => error.code);
    const fresh = await copy.shrink();
    const sums = [await comm.allReduce(1), await fresh.allReduce(2)];
    await Promise.all([copy.close(), fresh.close()]);
    return [code, ...sums];
  });
  expect(results).toEqual(onAll(['ERR_ABORTED', 3, 6]));
});

test('MPI_Iprobe and MPI_Bsend, with MPI_ANY_SOURCE and MPI_ANY_TAG', async () => {
  const [received] = await onRanks(async (comm) => {
    const next = comm.rank === 0 ? comm.probe({ from: 'any', tag: 'any' }) : undefined;
    const wasDone = next?.done;
    await comm.barrier();
    if (comm.rank === 2) {
      const data = new Int32Array(100_000).fill(7);
      comm.send(data.slice(), { to: 0, tag: 5 });
      data.fill(0);
    }
    if (comm.rank !== 0) return;
    while (!next.done) await setImmediate();
    const { from, tag, count } = await next;
    const out = new Int32Array(count);
    await comm.recv(out, { from, tag });
    return [wasDone, from, tag, count, out.at(-1)];
  });
  expect(received).toEqual([false, 2, 5, 100_000, 7]);
});

test('MPI_Ssend ends only after its receive', async () => {
  const events = [];
  await onRanks(async (comm) => {
    const none = new Uint8Array(0);
    if (comm.rank === 0) {
      await comm.sendRecv(dataOf(comm), none, { to: 1, from: 1 });
      events.push('sent');
    } else if (comm.rank === 1) {
      await comm.probe({ from: 0 });
      await comm.recv(new Int32Array(3), { from: 0 });
      events.push('received');
      await comm.send(none, { to: 0 });
    }
  });
  expect(events).toEqual(['received', 'sent']);
});

test('MPI_Cancel ends one receive, and MPI_Waitany gives the other, from MPI_PROC_NULL', async () => {
  const results = await onRanks(async (comm) => {
    const controller = new AbortController();
    const never = comm.recv(new Int32Array(1), { from: 'any', signal: controller.signal });
    const { from, count } = await Promise.race([never, comm.recv(new Int32Array(1), { from: null })]);
    controller.abort();
    return [from, count, await never.catch(({ code }) => code), await comm.allReduce(1)];
  });
  expect(results).toEqual(onAll([null, 0, 'ERR_ABORTED', 3]));
});

test('the calls on a window, and MPI_Win_fence', async () => {
  const results = await onRanks(async (comm) => {
    const win = await comm.window('i32', 6);
    const next = win.at((comm.rank + 1) % comm.size);
    await next.put(dataOf(comm), 0);
    await next.accumulate('add', Int32Array.of(100, 200), 0);
    await next.atomic('swap', 3, 9);
    const previous = [await next.fetch('add', 3, 1), (await next.compareExchange(4, 0, 8)).previous];
    next.post('add', 5, 4);
    await win.flush();
    await comm.barrier();
    const cells = new Int32Array(5);
    await win.at(1).get(cells, 0);
    const last = await win.at(1).load(5);
    await win.close();
    return [...previous, ...cells, last];
  });
  expect(results).toEqual(onAll([9, 0, 101, 202, 3, 10, 8, 4]));
});
