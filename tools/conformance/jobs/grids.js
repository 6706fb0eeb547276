// Exchanges with a neighbour that computes, is paused or dies, and on a heap that is full. `data.name` picks one.
import { existsSync, writeFileSync } from 'node:fs';
import { checkTransport } from './transport.js';

const block = (ms) => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
const codeOf = (promise) =>
  promise.then(
    () => 'finished',
    ({ code, ranks }) => `${code} ${ranks}`,
  );
const isAll = (array, value) => array.every((cell) => cell === value);

/** Two ranks swap arrays that are long enough to be lent on a shared heap. */
async function pair(comm, make = (length) => comm.alloc('f64', length)) {
  const [data, out] = [make(20_000), make(20_000)];
  const peer = 1 - comm.rank;
  return { data, out, halo: await comm.neighbours({ sends: [{ to: peer, data }], receives: [{ from: peer, out }] }) };
}

const JOBS = {
  /** Rank 1 starts first, and does not come back until rank 0 has finished and reused its array. */
  async computing(comm, { file }) {
    const { data, out, halo } = await pair(comm);
    data.fill(1 + comm.rank);
    if (comm.rank === 0) {
      while (!existsSync(`${file}.started`)) block(1);
      await halo.exchange({ timeoutMs: 20_000 }).finally(() => writeFileSync(file, String(data.fill(-1).length)));
    } else {
      const handle = halo.exchange();
      writeFileSync(`${file}.started`, '');
      while (!existsSync(file)) block(1);
      await handle;
    }
    return isAll(out, 2 - comm.rank);
  },

  /** Each rank stays away for about as long as its neighbour lends, so the lender's packing races with the copy. */
  async racing(comm) {
    const { data, out, halo } = await pair(comm);
    for (let step = 1, seed = 1 + comm.rank; step <= 600; step++) {
      seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
      data.fill(2 * step + comm.rank);
      const handle = halo.exchange();
      for (const end = performance.now() + (seed >>> 22) / 1000; performance.now() < end;);
      if (step % 2 === 0) await handle;
      else handle.waitSync();
      data.fill(-1);
      if (!isAll(out, 2 * step + 1 - comm.rank)) return step;
    }
    return true;
  },

  async dying(comm) {
    const options = { ghosts: 1, periodic: true, ranks: [0, 1] };
    const u = await comm.grid('f64', [6, 3000], options);
    const steps = async () => {
      for (let step = 0; ; step++) {
        if (comm.rank === 2 && step === 50) process.exit(1);
        await u.exchange();
      }
    };
    const code = await codeOf(steps());
    const rest = await comm.shrink();
    const v = await rest.grid('f64', [6, 3000], options);
    v.local.fill(rest.rank);
    await v.exchange();
    const ghost = v.local[0];
    await rest.close();
    return [code, ghost];
  },

  /** Rank 1 is stopped once it has begun one exchange, and goes on after rank 0 has failed in the next and freed everything. */
  async paused(comm) {
    const own = await comm.dup();
    const { data, out, halo } = await pair(own);
    const pids = await comm.allGather(process.pid);
    data.fill(1);
    if (comm.rank === 1) {
      const first = halo.exchange();
      await comm.sendObject(0, { to: 0 });
      block(300);
      const codes = [await codeOf(first), await codeOf(halo.exchange())];
      await comm.barrier();
      return codes[0] === 'finished' ? isAll(out, 1) : codes[0].startsWith('ERR_TIMEOUT');
    }
    await comm.recvObject({ from: 1 });
    process.kill(pids[1], 'SIGSTOP');
    const limits = { timeoutMs: 200 };
    const code = await codeOf(halo.exchange(limits).then(() => halo.exchange(limits)));
    await own.close();
    for (const array of [data, out]) comm.free(array);
    const reused = [0, 1, 2].map(() => comm.alloc('f64', 20_000).fill(7));
    process.kill(pids[1], 'SIGCONT');
    await comm.barrier();
    return [code, reused.every((array) => isAll(array, 7))];
  },

  /** Far more is opened than the heap holds, so this ends only if closing a communicator frees its grids and halos. */
  async unclosed(comm) {
    for (let turn = 0; turn < 40; turn++) {
      const own = await comm.dup();
      const u = await own.grid('f64', [4, 40_000], { ghosts: 1, periodic: true, ranks: [0, 1] });
      await u.exchange();
      await own.close();
    }
    await comm.barrier();
    // On threads nothing overflows into private memory, so this fails if the heap has leaked.
    return comm.alloc('u8', 8 * 2 ** 20).length > 0;
  },

  async full(comm) {
    try {
      for (let bytes = 0; bytes < 2 ** 26; bytes += 2 ** 16) comm.alloc('u8', 2 ** 16);
    } catch (error) {
      if (error.code !== 'ERR_OUT_OF_MEMORY') throw error;
    }
    await comm.barrier();
    const { data, out, halo } = await pair(comm, (length) => new Float64Array(length));
    data.fill(1 + comm.rank);
    await halo.exchange();
    return isAll(out, 2 - comm.rank);
  },
};

export default (comm, data) => JOBS[data.name](checkTransport(comm), data);
