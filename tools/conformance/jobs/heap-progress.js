// Jobs in which ranks of one heap compute while their operations are pending. `data` is a list of their names.
import { readFileSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';
import { equal, ok, sleep } from '@tutti/conformance/internal';
import { checkTransport } from './transport.js';

const MEBI = 2 ** 20;
const NAP = new Int32Array(new SharedArrayBuffer(4));

/** Calls nothing of Tutti's, and never lets the event loop turn. */
function stayUntil(condition) {
  for (const end = Date.now() + 20_000; !condition(); Atomics.wait(NAP, 0, 0, 0.2))
    ok(Date.now() < end, `never: ${condition}`);
}

const valueOf = (rank, seed, i) => (rank + 1) * 1000 + seed * 7 + (i % 251);
const sumOf = (size, seed, i) => 500 * size * (size + 1) + size * (seed * 7 + (i % 251));

function fill(array, rank, seed) {
  for (let i = 0; i < array.length; i++) array[i] = valueOf(rank, seed, i);
  return array;
}

const filled = (comm, length, seed) => fill(comm.alloc('i32', length), comm.rank, seed);

function holds(array, expected) {
  for (let i = array.length - 1; i >= 0; i--) if (array[i] !== expected(i)) return false;
  return true;
}

const areSums = (arrays, size) => arrays.every((array, seed) => holds(array, (i) => sumOf(size, seed, i)));
const neighboursOf = ({ rank, size }) => ({ to: (rank + 1) % size, from: (rank + size - 1) % size });
const codeOf = (handle) =>
  handle.then(
    () => 'resolved',
    ({ code }) => code,
  );

/** With these, a rank learns that another has come so far without advancing anything. */
async function flagsOf(comm) {
  const win = await comm.window('i32', comm.size);
  return {
    raise: (step = 1) => win.all.post('swap', comm.rank, step),
    see: (rank, step = 1) => stayUntil(() => Atomics.load(win.local, rank) >= step),
  };
}

const JOBS = {
  capability: (comm) => equal(comm.capabilities.backgroundProgress, true),

  async queuedCollectives(comm) {
    const { rank, size } = comm;
    const flags = await flagsOf(comm);
    const layers = [MEBI, 3, 70_000, 0, 900, MEBI / 2, 5000].map((length, seed) => filled(comm, length, seed));
    const counts = Array.from({ length: size }, (_, one) => 3000 + one);
    const [part, all] = [
      filled(comm, counts[rank], 0),
      comm.alloc(
        'i32',
        counts.reduce((a, b) => a + b),
      ),
    ];
    const news = filled(comm, 40_000, 1);
    const before = comm.stats().bytesSent;
    // The others have left for good by the time that the last rank makes its first call.
    if (rank === size - 1) for (let other = 0; other < rank; other++) flags.see(other);
    const handles = layers.map((layer, i) => comm.allReduce(layer, { label: `layer ${i}` }));
    handles.push(comm.barrier(), comm.allGather(part, { out: all, counts }), comm.broadcast(news, { root: size - 1 }));
    flags.raise();
    const gathered = counts.flatMap((count, one) => [...fill(new Int32Array(count), one, 0)]);
    const isRight = () =>
      holds(news, (i) => valueOf(size - 1, 1, i)) && holds(all, (i) => gathered[i]) && areSums(layers, size);
    stayUntil(isRight);
    flags.raise(2);
    for (let other = 0; other < size; other++) flags.see(other, 2);
    await Promise.all(handles);
    ok(isRight(), 'nothing is done twice');
    ok(comm.stats().bytesSent > before + 4 * MEBI, 'the bytes are counted');
  },

  async bucketed(comm) {
    const lengths = [100, 70_000, 1, 9000, 9001, 8999, 7000, MEBI, 333, 12_000];
    const lists = [lengths, [5, 6, 7]].map((list) => list.map((length, seed) => filled(comm, length, seed)));
    const after = filled(comm, 10, 0);
    await sleep(comm.rank === 0 ? 30 : 0);
    const handles = lists.map((list) => comm.allReduceBucketed(list, { bucketBytes: 100_000 }));
    handles.push(comm.allReduce(after));
    const isRight = () => [...lists, [after]].every((list) => areSums(list, comm.size));
    stayUntil(isRight);
    await Promise.all(handles);
    ok(isRight(), 'nothing is done twice');
  },

  /** Here the ranks attend, and must take over from their progress threads wherever those have stopped. */
  async plainAmongAllocated(comm) {
    const make = (length, seed) =>
      (seed + comm.rank) % 3 === 0 ? fill(new Int32Array(length), comm.rank, seed) : filled(comm, length, seed);
    const layers = [300_000, 4, 300_000, 300_000, 9, 2000, 300_000].map(make);
    const list = [10, 20, 300_000].map((length, seed) =>
      (comm.rank === 0 ? make : filled.bind(null, comm))(length, seed),
    );
    const handles = [...layers.map((layer) => comm.allReduce(layer)), comm.allReduceBucketed(list), comm.allReduce(1)];
    for (const handle of handles) while (!handle.done) Atomics.wait(NAP, 0, 0, comm.rank * 3);
    equal((await Promise.all(handles)).at(-1), comm.size);
    ok(areSums(layers, comm.size) && areSums(list, comm.size), 'the sums are right');
  },

  async mismatchBehindOthers(world) {
    const comm = await world.dup();
    const [first, odd, last] = [MEBI, 5000 + comm.rank, 5000].map((length) => filled(comm, length, 0));
    const outcomes = [first, odd, last].map((array) => comm.allReduce(array).catch((error) => error));
    stayUntil(() => areSums([first], comm.size));
    Atomics.wait(NAP, 0, 0, 30);
    const error = await outcomes[1];
    equal(error.code, 'ERR_MISMATCH');
    ok(/collective 2 differs[^]*5000[^]*5001/.test(error.message), error.message);
    await outcomes[2];
    ok(
      [odd, last].every((array) => holds(array, (i) => valueOf(comm.rank, 0, i))),
      'the later arrays are untouched',
    );
    await comm.close();
  },

  async longMessages(comm) {
    const { to, from } = neighboursOf(comm);
    const flags = await flagsOf(comm);
    // A short message between long ones of the same tag must keep its turn.
    const lengths = [MEBI, 5, 20_000, 400_000];
    const data = lengths.map((length, seed) => filled(comm, length, seed));
    const outs = lengths.map(() => comm.alloc('i32', MEBI));
    const isRight = (seed) => holds(outs[seed], (i) => (i < lengths[seed] ? valueOf(from, seed, i) : 0));
    const [other, otherOut] = [filled(comm, 50_000, 9), comm.alloc('i32', 50_000)];
    const receives = [comm.recv(otherOut, { from, tag: 1 }), ...outs.map((out) => comm.recv(out, { from }))];
    if (comm.rank > 0) flags.see(from);
    const sends = [...data.map((array) => comm.send(array, { to })), comm.send(other, { to, tag: 1 })];
    flags.raise();
    stayUntil(() => [0, 2, 3].every(isRight) && holds(otherOut, (i) => valueOf(from, 9, i)));
    await Promise.all(sends);
    equal(
      (await Promise.all(receives)).map(({ count }) => count),
      [50_000, ...lengths],
    );
    ok([0, 1, 2, 3].every(isRight), 'each message is in its own receive');
  },

  /** The receiver stays away until the sender's handles have settled, and the sender has reused its arrays. */
  async sendsSettle(comm) {
    const flags = await flagsOf(comm);
    const arrays = Array.from({ length: 40 }, (_, seed) => filled(comm, seed === 0 ? MEBI : 10_000, seed));
    if (comm.rank === 0) {
      const first = comm.send(arrays[0], { to: 1 });
      flags.raise();
      flags.see(1);
      await Promise.all([first, ...arrays.slice(1).map((array) => comm.send(array, { to: 1 }))]);
      for (const array of arrays) array.fill(-1);
      flags.raise(2);
    } else if (comm.rank === 1) {
      flags.see(0);
      const abort = new AbortController();
      const receives = arrays.map((array) => comm.recv(array, { from: 0, signal: abort.signal }));
      flags.raise();
      flags.see(0, 2);
      // It is too late for this: the sender has been told that they have arrived.
      abort.abort();
      await Promise.all(receives);
      ok(
        arrays.every((array, seed) => holds(array, (i) => valueOf(0, seed, i))),
        'they hold what was sent',
      );
    }
  },

  async cancelledReceive(comm) {
    const flags = await flagsOf(comm);
    const [first, second] = [filled(comm, 50_000, 1), filled(comm, 50_000, 2)];
    if (comm.rank === 0) {
      flags.see(1);
      await comm.send(first, { to: 1 });
      flags.raise();
    } else if (comm.rank === 1) {
      const abort = new AbortController();
      const cancelled = codeOf(comm.recv(first, { from: 0, signal: abort.signal }));
      const received = comm.recv(second, { from: 0 });
      abort.abort();
      flags.raise();
      flags.see(0);
      equal(await cancelled, 'ERR_ABORTED');
      await received;
      ok(holds(first, (i) => valueOf(1, 1, i)) && holds(second, (i) => valueOf(0, 1, i)), 'the next receive gets it');
    }
  },

  /** Under a clock that only reading advances, a call that waits for its peer reads it a hundred times. */
  async startsWithoutWaiting(world) {
    const flags = await flagsOf(world);
    const comms = [await world.dup(), await world.dup(), await world.dup()];
    const partner = world.rank < 2 ? 1 - world.rank : null;
    if (world.rank > 0) flags.see(0);
    const exchange = (length) => (tag) =>
      world.sendRecv(new Int32Array(length), new Int32Array(length), { to: partner, from: partner, tag });
    const starts = [...Array(13).fill(exchange(8)), ...Array(13).fill(exchange(20_000))];
    starts.push(...comms.map((comm) => () => comm.barrier()));
    const startedAt = performance.now();
    let reads = 0;
    performance.now = () => startedAt + ++reads / 1000;
    const handles = [];
    let waits = 0;
    for (const [tag, start] of starts.entries()) {
      const before = reads;
      handles.push(start(tag));
      if (reads - before >= 100) waits++;
    }
    delete performance.now;
    flags.raise();
    await Promise.all(handles);
    if (world.rank === 0) equal(waits, 1);
  },

  async pollsEveryKind(comm) {
    const { to, from } = neighboursOf(comm);
    const plain = (length) => fill(new Int32Array(length), comm.rank, 0);
    const poll = (handle) => (stayUntil(() => handle.done), handle.waitSync());
    Atomics.wait(NAP, 0, 0, 5 * comm.rank);
    ok(areSums([poll(comm.allReduce(plain(MEBI)))], comm.size), 'a plain allreduce');
    ok(areSums([poll(comm.allReduce(plain(100_000), { algorithm: 'ring' }))], comm.size), 'a schedule');
    poll(comm.allReduceBucketed([plain(5), plain(MEBI), plain(7)]));
    equal(poll(comm.sendRecv(plain(MEBI), plain(MEBI), { to, from })).count, MEBI);
    const sent = comm.sendObject(plain(100_000), { to });
    equal(poll(comm.probe({ from })).dtype, 'object');
    equal(poll(comm.recvObject({ from })).value.length, 100_000);
    poll(sent);
    equal(poll(comm.allGatherObject(comm.rank)).length, comm.size);
    const copy = poll(comm.dup());
    const win = poll(copy.window('i32', 4));
    poll(win.at(to).put(plain(4), 0));
    poll(win.close());
    const late = comm.rank === 0 ? copy.allReduce(plain(MEBI), { timeoutMs: 100 }) : copy.recv(plain(1), { from: 0 });
    stayUntil(() => late.done);
    equal(await codeOf(late), 'ERR_TIMEOUT');
    await copy.close();
  },

  async pollsPastDeath(comm) {
    const { rank } = comm;
    if (rank === 2) await sleep(50).then(() => (isMainThread ? process.kill(process.pid, 'SIGKILL') : process.exit(9)));
    const handles = [filled(comm, MEBI, 0), new Int32Array(MEBI)].map((array) => comm.allReduce(array));
    handles.push(comm.recv(filled(comm, MEBI, 0), { from: 2 }), comm.send(new Int32Array(MEBI), { to: 2 }));
    stayUntil(() => handles.every((handle) => handle.done));
    equal(await Promise.all(handles.map(codeOf)), Array(4).fill('ERR_PEER_LOST'));
    stayUntil(
      (
        (shrunk) => () =>
          shrunk.done
      )(comm.shrink()),
    );
    return 'survived';
  },

  /** Rank 0's progress thread does every share, as the others only announce the call, and is paused in the middle. */
  async pausedProgressThread(world) {
    const [length, restored] = [6 * MEBI, -7];
    const flags = await flagsOf(world);
    const writer = (await world.allGather(process.pid))[0];
    const [data, out] = [world.alloc('i32', length), world.alloc('i32', length)];
    let caught = 0;
    for (let step = 1; step < 40 && caught < 3; step++) {
      const comm = await world.dup();
      data.fill(world.rank + 1);
      out.fill(0);
      if (world.rank === 0) [1, 2].forEach((rank) => flags.see(rank, 2 * step));
      const outcome = codeOf(comm.allReduce(data, { out }));
      flags.raise(2 * step);
      let isInTheMiddle = false;
      if (world.rank === 2) {
        for (const end = Date.now() + 20_000; Atomics.load(out, length / 3) === 0;) ok(Date.now() < end, 'it writes');
        process.kill(writer, 'SIGSTOP');
        stayUntil(() => /\) T /.test(readFileSync(`/proc/${writer}/stat`, 'latin1')));
        isInTheMiddle = out.at(-1) === 0;
        comm.abort();
        await outcome;
        out.fill(restored);
        process.kill(writer, 'SIGCONT');
        flags.raise(2 * step + 1);
      }
      flags.see(2, 2 * step + 1);
      await outcome;
      caught += await world.allReduce(Number(isInTheMiddle));
      ok(world.rank !== 2 || holds(out, () => restored), 'nothing writes the array of a settled call');
      await comm.close();
      await world.allReduce(data.fill(world.rank + 1), { out });
      ok(
        holds(out, () => 6),
        'the pages are shared again',
      );
    }
    equal(caught, 3);
  },
};

export default async function run(world, names) {
  checkTransport(world);
  let result;
  for (const name of names) {
    await world.barrier();
    result = await JOBS[name](world);
  }
  if (result !== 'survived') await world.barrier();
  return result ?? 'passed';
}
