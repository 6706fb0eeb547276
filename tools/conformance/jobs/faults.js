// Jobs in which a rank dies, leaves, is late or is busy. `data` is the name of one, and its argument.
import { isMainThread } from 'node:worker_threads';
import { compute, equal, ok, rejects, sleep } from '@tutti/conformance/internal';
import { checkTransport } from './transport.js';

const die = () => (isMainThread ? process.kill(process.pid, 'SIGKILL') : process.exit(9));
/** To its peers and to its own event loop, the rank is as silent as in a synchronous loop, but it takes no core. */
const block = (ms) => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

const JOBS = {
  async diesInService(comm) {
    const seen = new Set();
    let repeats = 0;
    const service = await comm.service({
      twice(from, number) {
        if (seen.size === seen.add(`${from} ${number}`).size) repeats++;
        if (comm.rank === 1 && seen.size === 3000) die();
        if (number % 10 === 0) throw new Error(String(number));
        return 2 * number;
      },
    });
    const calls = Array.from({ length: 10_000 }, (_, number) => service.at(number % 3).twice(comm.rank, number));
    const outcomes = await Promise.allSettled([...calls, service.settle()]);
    const isLoss = ({ reason }) => reason?.code === 'ERR_PEER_LOST' && String(reason.ranks) === '1';
    const isRight = ({ value, reason }, number) =>
      number % 10 === 0 ? reason?.cause?.message === String(number) : value === 2 * number;
    const wrong = outcomes.filter((one, number) => !isLoss(one) && !isRight(one, number)).length;
    return { wrong, hasLoss: isLoss(outcomes.at(-1)), repeats };
  },

  async dies(comm, { victim, blocking }) {
    await comm.barrier();
    if (comm.rank === victim) die(await sleep(100));
    const start = performance.now();
    const [first, second] = [comm.allReduce(new Float32Array(100_000)), comm.allReduce(1)];
    try {
      if (blocking) first.waitSync();
      await first;
      await second;
    } catch ({ code, ranks }) {
      const ms = performance.now() - start - 100;
      const rest = await comm.shrink();
      await sleep(20);
      return { code, ranks, ms, parentRanks: rest.parentRanks, sum: await rest.allReduce(comm.rank) };
    }
  },

  async diesWithWindow(comm, blocking) {
    const win = await comm.window('i32', 1);
    await comm.barrier();
    if (comm.rank === 1) die(await sleep(100));
    const start = performance.now();
    try {
      for (;;) {
        const handle = win.at(1).fetch('add', 0, 1);
        if (blocking) handle.waitSync();
        else await handle;
      }
    } catch ({ code, ranks }) {
      const ms = performance.now() - start - 100;
      const rest = await comm.shrink();
      const fresh = await rest.window('i32', 1);
      await fresh.all.atomic('add', 0, 1);
      await rest.barrier();
      return { code, ranks, ms, counted: fresh.local[0] };
    }
  },

  /** The victim is busy, so that the transfer is still pending when it dies. */
  async diesInTransfer(comm, kind) {
    const data = new Float32Array(4 * 2 ** 20);
    const win = await comm.window('f32', data.length);
    await comm.barrier();
    if (comm.rank === 1) {
      if (kind === 'recv') void comm.send(data, { to: 0 });
      die(compute(200));
    }
    const start = {
      send: () => comm.send(data, { to: 1 }),
      recv: () => comm.recv(data, { from: 1 }),
      put: () => win.at(1).put(data, 0),
      get: () => win.at(1).get(data, 0),
    }[kind];
    const startedAt = performance.now();
    try {
      for (;;) await start();
    } catch ({ code }) {
      // A cancelled receive that waits for its dead sender would hold the thread for ten seconds.
      return { code, isPrompt: performance.now() - startedAt < 5000, size: (await comm.shrink()).size };
    }
  },

  async diesInShrink(comm) {
    await comm.barrier();
    // A rank that was still in the barrier would fail there.
    if (comm.rank > 0) comm.sendObject('past', { to: 0 }).catch(() => undefined);
    else die(await Promise.all([1, 2, 3, 4].map((from) => comm.recvObject({ from }))));
    await rejects(comm.recvObject({ from: 0 }), 'ERR_PEER_LOST');
    // One rank proposes and dies, while another keeps the rest waiting.
    if (comm.rank === 3) await sleep(300);
    const shrinking = comm.shrink();
    if (comm.rank === 1) die(await sleep(50));
    return (await shrinking).parentRanks;
  },

  async allButOneDie(comm) {
    await comm.barrier();
    if (comm.rank !== 1) die(await sleep(50));
    await rejects(comm.barrier(), 'ERR_PEER_LOST');
    return (await comm.shrink()).allReduce(5);
  },

  async hangs(comm) {
    await comm.barrier();
    if (comm.rank === 1) block(3000);
    const stalled = comm.barrier({ timeoutMs: comm.rank === 1 ? 9000 : 500 }).then(() => comm.barrier());
    const { code, ranks, message } = await stalled.catch((error) => error);
    // UCX's TCP can lose the notice, once those who sent it have closed.
    if (!(comm.rank === 1 && comm.backend === 'ucx' && code === 'ERR_PEER_LOST')) equal(code, 'ERR_TIMEOUT');
    const rest = await comm.shrink({ timeoutMs: 500 }).catch((error) => error);
    if (comm.size === 2 && comm.rank === 0) await sleep(3500);
    return { ranks, message, outcome: rest.code ?? rest.parentRanks };
  },

  /** The ranks give up on the silent one at slightly different times, and must not then give up on each other. */
  async isSilent(comm) {
    await comm.barrier();
    if (comm.rank === 3) return block(4000);
    await rejects(comm.barrier({ timeoutMs: 600 }), 'ERR_TIMEOUT');
    return (await comm.shrink({ timeoutMs: 600 })).parentRanks;
  },

  /** The hung rank wakes after the others have gone on and ended, and never lets its event loop turn. */
  async hangsAndBlocks(comm) {
    const attempt = (start) => {
      try {
        return start().waitSync();
      } catch (error) {
        return error;
      }
    };
    await comm.barrier();
    if (comm.rank === 1) block(3000);
    const timeoutMs = comm.rank === 1 ? 9000 : 500;
    // The first may pass on what the others had sent.
    for (let i = 0; i < 2; i++) attempt(() => comm.barrier({ timeoutMs }));
    const rest = attempt(() => comm.shrink({ timeoutMs: 500 }));
    if (rest.code === undefined) await rest.close();
    return rest.code ?? rest.parentRanks;
  },

  /** No rank calls anything from the start of the allreduce until it has seen the result in its own memory. */
  async overlaps(comm) {
    const data = comm.alloc('i32', 4 * 2 ** 20);
    for (let round = 1; round <= 3; round++) {
      data.fill(round + comm.rank);
      const [sum, limit] = [(comm.size * (2 * round + comm.size - 1)) / 2, performance.now() + 20_000];
      // Each rank in turn is the last to start, and by the third round the deputies have parked.
      await sleep(round === 3 ? 500 : comm.rank === round - 1 ? 30 : 0);
      const handle = comm.allReduce(data);
      for (let at = 0; at < data.length; at += 4096) {
        while (Atomics.load(data, at) !== sum) ok(performance.now() < limit, 'it finishes in the background');
      }
      while (!handle.done) ok(performance.now() < limit, 'the handle shows it');
      ok(
        (await handle).every((value) => value === sum),
        'every element is summed once',
      );
    }
    const handle = comm.allReduce(data);
    if (comm.rank === 0) comm.abort('now');
    compute(5);
    await handle.catch(() => undefined);
    const settled = data.slice();
    await sleep(50);
    ok(
      data.every((value, i) => value === settled[i]),
      'no progress thread writes after a failure',
    );
    return comm.capabilities.backgroundProgress;
  },

  async isBusy(comm, ms) {
    await comm.barrier();
    if (comm.rank === 0) block(ms);
    return (await comm.allReduce(new Float32Array(3_000_000).fill(1))).at(-1);
  },

  async throws(comm) {
    if (comm.rank === 1) throw Object.assign(new RangeError('boom'), { code: 'E_MINE' });
    if (comm.rank === 2) compute(60_000);
    await comm.barrier();
  },

  async isLate(comm, blocking) {
    for (let i = 0; i < 3; i++) await comm.barrier();
    await sleep(500);
    await comm.barrier();
    if (comm.rank === 1) await sleep(2000);
    const [start, before] = [performance.now(), process.cpuUsage()];
    const handle = comm.allReduce(1);
    equal(blocking ? handle.waitSync() : await handle, comm.size);
    const { user, system } = process.cpuUsage(before);
    return (user + system) / 1000 / (performance.now() - start);
  },

  /** The processor time of this process for one call, in each batch. */
  async crowded(comm, { batches, calls }) {
    const data = comm.alloc('f32', 2);
    const msPerCall = [];
    for (let batch = 0; batch < batches; batch++) {
      const before = process.cpuUsage();
      for (let i = 0; i < calls; i++) await comm.allReduce(data);
      const { user, system } = process.cpuUsage(before);
      msPerCall.push((user + system) / 1000 / calls);
    }
    return { calls: comm.stats().calls, msPerCall };
  },
};

export default (comm, [name, argument]) => JOBS[name](checkTransport(comm), argument);
