// Jobs in which ranks compute while their calls are under way across a network. `data` is the name of one.
import { compute, equal, ok, rejects, sleep } from '@tutti/conformance/internal';
import { checkTransport } from './transport.js';

const LENGTH = 700_001;
const valueOf = (rank, salt, i) => ((i * 7 + salt) % 1000) + rank;
const sumOf = (size, salt, i) => size * valueOf(0, salt, i) + (size * (size - 1)) / 2;
const makerOf = (comm, buffers) => (length) =>
  buffers === 'alloc' ? comm.alloc('i32', length) : new Int32Array(length);

function filled(array, rank, salt) {
  for (let i = 0; i < array.length; i++) array[i] = valueOf(rank, salt, i);
  return array;
}

function holds(array, expected) {
  for (let i = 0; i < array.length; i++) if (array[i] !== expected(i)) return false;
  return true;
}

/** Calls nothing of Tutti's, and lets no event loop turn, until `isOver`. */
function computeUntil(isOver, what) {
  for (const limit = performance.now() + 20_000; !isOver(); compute(1)) ok(performance.now() < limit, what);
}

/**
 * Rank 0 computes until rank 1 has finished, which it learns from a window that rank 1 writes. So rank 1 can finish only if
 * rank 0's side goes on without it.
 */
async function whileRankZeroComputes(comm, start) {
  const flag = await comm.window('i32', 1);
  const { local } = flag;
  if (comm.rank !== 0) await sleep(30);
  const handles = start();
  if (comm.rank === 0) computeUntil(() => Atomics.load(local, 0) === comm.size - 1, 'its peers finish without it');
  await Promise.all(handles);
  if (comm.rank !== 0) await flag.at(0).atomic('add', 0, 1);
  await flag.close();
}

const JOBS = {
  async queuedCollectives(comm, buffers) {
    const { rank, size } = comm;
    const make = makerOf(comm, buffers);
    const [long, short, sent] = [LENGTH, 3, LENGTH].map((length, salt) => filled(make(length), rank, salt));
    const [gathered, scaled] = [make(size * 50_000), filled(make(LENGTH), rank, 3)];
    const list = [5, 1000, 400_000, 77].map((length, i) => filled(make(length), rank, 4 + i));
    const [part, last] = [filled(make(50_000), rank, 8), filled(make(LENGTH), rank, 9)];
    const op = comm.preMulSum(2, 'i32');
    await whileRankZeroComputes(comm, () => [
      comm.allReduce(long),
      comm.allReduce(short),
      comm.broadcast(sent, { root: 0 }),
      comm.barrier(),
      comm.allReduce(scaled, { op }),
      comm.allReduceBucketed(list),
      comm.allGather(part, { out: gathered }),
      comm.allReduce(last, { algorithm: 'ring' }),
    ]);
    const sums = [[long, 0], [short, 1], ...list.map((array, i) => [array, 4 + i]), [last, 9]];
    ok(
      sums.every(([array, salt]) => holds(array, (i) => sumOf(size, salt, i))),
      'the sums',
    );
    ok(
      holds(sent, (i) => valueOf(0, 2, i)) && holds(scaled, (i) => 2 * sumOf(size, 3, i)),
      'the broadcast and the scaled sum',
    );
    ok(
      holds(gathered, (i) => valueOf(Math.floor(i / 50_000), 8, i % 50_000)),
      'the gathered blocks',
    );
  },

  /** They are longer than may go ahead of a receive, or be granted at once. */
  async messages(comm, buffers) {
    const { rank, size } = comm;
    const make = makerOf(comm, buffers);
    const peers = rank === 0 ? [...Array(size).keys()].slice(1) : [0];
    const [data, outs] = [filled(make(3_000_000), rank, 0), peers.map(() => make(3_000_005))];
    const object = { text: 'x'.repeat(100_000) };
    let objects;
    await whileRankZeroComputes(comm, () => [
      ...(objects = peers.map((from) => comm.recvObject({ from, tag: 2 }))),
      ...peers.map((from, i) => comm.recv(outs[i], { from, tag: 1 })),
      ...peers.flatMap((to) => [comm.send(data, { to, tag: 1 }), comm.sendObject(object, { to, tag: 2 })]),
    ]);
    ok(
      peers.every((from, k) => holds(outs[k], (i) => (i < data.length ? valueOf(from, 0, i) : 0))),
      'the messages',
    );
    ok(
      (await Promise.all(objects)).every(({ value }) => value.text === object.text),
      'the objects',
    );
  },

  /** The target adds to the same cell meanwhile, on its own thread. */
  async windows(comm) {
    const { rank, size } = comm;
    const win = await comm.window('i32', LENGTH + 2);
    const { local } = win;
    let own = 0;
    if (rank === 0) {
      const add = () => (win.at(0).accumulate('add', Int32Array.of(1), 0).waitSync(), own++);
      computeUntil(() => (add(), Atomics.load(local, 1) === size - 1), 'the accesses finish without it');
    } else {
      const [target, back] = [win.at(0), new Int32Array(LENGTH)];
      if (rank === 1) await target.put(filled(new Int32Array(LENGTH), 1, 0), 2).then(() => target.get(back, 2));
      ok(rank !== 1 || holds(back, (i) => valueOf(1, 0, i)), 'what was put');
      for (let i = 0; i < 300; i++) await target.accumulate('add', Int32Array.of(1), 0);
      await target.atomic('add', 1, 1);
    }
    await comm.barrier();
    if (rank === 0) equal(local[0], own + 300 * (size - 1));
    await win.close();
  },

  async loopsOnDone(comm, buffers) {
    const { rank, size } = comm;
    const make = makerOf(comm, buffers);
    const [data, out] = [filled(make(LENGTH), rank, 0), make(LENGTH)];
    const [to, from] = [(rank + 1) % size, (rank + size - 1) % size];
    const starts = [
      () => comm.allReduce(1),
      () => comm.sendRecv(data, out, { to, from }),
      () => comm.allGatherObject({ rank }),
      () => comm.allReduce(data),
      () => comm.dup(),
    ];
    for (const start of starts) {
      const handle = start();
      computeUntil(() => handle.done, `${start} ends`);
      await (await handle)?.close?.();
    }
    ok(holds(out, (i) => valueOf(from, 0, i)) && holds(data, (i) => sumOf(size, 0, i)), 'the results');
    const stalled = comm.recvObject({ from, timeoutMs: 20 });
    computeUntil(() => stalled.done, 'a timeout ends it too');
    await rejects(stalled, 'ERR_TIMEOUT');
    await comm.barrier();
  },

  /** Data leaves before the ranks have agreed, and none of it may land in the caller's memory. */
  async mismatchWritesNothing(comm, buffers) {
    const { rank, size } = comm;
    const make = makerOf(comm, buffers);
    const [data, later] = [
      filled(make(rank === size - 1 ? LENGTH - 1 : LENGTH), rank, 0),
      filled(make(LENGTH), rank, 1),
    ];
    for (const handle of [comm.allReduce(data), comm.allReduce(later)]) await rejects(handle, 'ERR_MISMATCH');
    ok(
      holds(data, (i) => valueOf(rank, 0, i)) && holds(later, (i) => valueOf(rank, 1, i)),
      'the arrays are as they were',
    );
  },

  /** The progress thread has found the mismatch by the time of the second call, and the rank has not heard of it. */
  async nothingRunsAfterMismatch(comm, buffers) {
    const { rank, size } = comm;
    const make = makerOf(comm, buffers);
    const [data, later] = [make(rank === size - 1 ? LENGTH - 1 : LENGTH), filled(make(LENGTH), rank, 1)];
    await comm.barrier();
    const handles = [comm.allReduce(data)];
    compute(150);
    handles.push(comm.allReduce(later));
    compute(150);
    await Promise.all(handles.map((handle) => rejects(handle, 'ERR_MISMATCH')));
    ok(
      holds(later, (i) => valueOf(rank, 1, i)),
      'the later array is as it was',
    );
  },

  /** Together they would send more ahead than a late rank may hold. */
  async manyCommunicatorsAhead(comm) {
    const copies = [];
    for (let i = 0; i < 80; i++) copies.push(await comm.dup());
    const arrays = copies.map((_, i) => comm.alloc('i32', 2 ** 20).fill(i + comm.rank));
    if (comm.rank === 0) await sleep(500);
    await Promise.all(copies.map((copy, i) => copy.allReduce(arrays[i], { op: 'max' })));
    ok(
      arrays.every((array, i) => array.at(-1) === i + comm.size - 1),
      'the results',
    );
    await Promise.all(copies.map((copy) => copy.close()));
  },
};

export default async function run(comm, [name, buffers]) {
  await JOBS[name](checkTransport(comm), buffers);
  return comm.capabilities;
}
