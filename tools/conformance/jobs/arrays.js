// Jobs on arrays across ranks that are too large, or too unkind, for the suite. `data` is the name of one, and its argument.
import { isMainThread } from 'node:worker_threads';
import { compute, equal, ok, rejects, sleep } from '@tutti/conformance/internal';
import { checkTransport } from './transport.js';

function randomIndices(count, length, seed) {
  const indices = new Uint32Array(count);
  for (let i = 0; i < count; i++)
    indices[i] = ((seed = (Math.imul(seed, 1_664_525) + 1_013_904_223) >>> 0) >>> 3) % length;
  return indices;
}

const JOBS = {
  /** Pages that nobody touches cost nothing. */
  async long(comm, { length, layout }) {
    const array = await comm.array('u8', length, { layout });
    const block = Math.ceil(length / comm.size);
    const places = [0, block - 1, block, 2 ** 31 - 1, 2 ** 31, 2 ** 32 - 1, 2 ** 32, length - 1].filter(
      (at) => at < length,
    );
    const values = Uint8Array.from(places, (_, i) => i + 1);
    if (comm.rank === 0) await array.put(Float64Array.from(places), values);
    await comm.barrier();
    equal(await array.get(BigUint64Array.from(places, BigInt)), values);
    equal(await array.get(Uint32Array.of(2 ** 31, 5)), [5, 0]);
    equal(await array.read(block - 2, block + 2), [0, 2, 3, 0]);
    equal(await array.read(length - 2, length), [0, places.length]);
    places.forEach((at, i) => {
      const [owner, offset] =
        layout === 'block' ? [Math.floor(at / block), at % block] : [at % comm.size, Math.floor(at / comm.size)];
      equal(array.ownerOf(at), owner);
      if (owner === comm.rank) equal([array.local[offset], array.indexOf(offset)], [i + 1, at]);
    });
    for (const bad of [Int32Array.of(-1), Float64Array.of(length)])
      await rejects((async () => array.get(bad))(), 'ERR_INVALID_ARGUMENT', 'indices[0]');
    await array.close();
  },

  /** On a shared heap these go through bins, some of which fill, and one of which is nearly all repeats. */
  async wideOperands(comm) {
    const [length, count] = [1_100_003, 400_000];
    const [sums, lasts] = [await comm.array('f64', length), await comm.array('f64', length, { layout: 'cyclic' })];
    const batchOf = (rank) =>
      randomIndices(count, length, rank).map((index, i) =>
        i % 3 === 0 ? index % 9000 : i % 7 === 0 ? 700_000 + (index % 20) : index,
      );
    const [indices, values] = [batchOf(comm.rank), new Float64Array(count).map((_, i) => i / 2)];
    await sums.update('sub', indices, values);
    if (comm.rank === 1) await lasts.update('swap', indices, values);
    const [wantedSums, wantedLasts] = [new Float64Array(length), new Float64Array(length)];
    for (let rank = 0; rank < comm.size; rank++) batchOf(rank).forEach((index, i) => (wantedSums[index] -= i / 2));
    batchOf(1).forEach((index, i) => (wantedLasts[index] = i / 2));
    await comm.barrier();
    ok(
      (await sums.read(0, length)).every((sum, i) => sum === wantedSums[i]),
      'every operand is subtracted',
    );
    ok(
      (await lasts.read(0, length)).every((last, i) => last === wantedLasts[i]),
      'the last swap stays',
    );
    await Promise.all([sums.close(), lasts.close()]);
  },

  /** With a heap of 32 MiB, one rank's part fits and the others' do not. */
  async overflows(comm) {
    const array = await comm.array('u32', comm.size * 2 ** 22);
    await array.update('add', randomIndices(100_000, array.length, comm.rank), 2);
    return [await array.reduce(), array.local.buffer instanceof SharedArrayBuffer];
  },

  /** The MiB that the process takes beyond its arrays, for batches of 120 MB. */
  async memory(comm) {
    const array = await comm.array('u32', 4_000_000);
    const indices = randomIndices(30_000_000, array.length, comm.rank);
    array.local.fill(1);
    await comm.barrier();
    const before = process.memoryUsage.rss();
    await array.update('add', indices, 1);
    await array.get(indices, { out: indices });
    equal(await array.reduce(), array.length + comm.size * indices.length);
    return (process.resourceUsage().maxRSS * 1024 - before) / 2 ** 20;
  },

  async dies(comm) {
    const array = await comm.array('i32', 300_000);
    const indices = randomIndices(100_000, array.length, comm.rank);
    const hammer = async () => {
      await comm.barrier();
      if (comm.rank === 1)
        setTimeout(() => (isMainThread ? process.kill(process.pid, 'SIGKILL') : process.exit(9)), 50);
      for (;;) await Promise.all([array.fetch('add', indices, 1), array.update('max', indices, 7)]);
    };
    const { ranks } = await rejects(hammer(), 'ERR_PEER_LOST');
    const rest = await comm.shrink();
    const fresh = await rest.array('i32', 300_000);
    await fresh.update('add', indices, 1);
    return { ranks, counted: await fresh.reduce() };
  },

  /** Rank 1 serves nothing for a while, so rank 0's batch is still pending when `trouble` comes. */
  async busyOwner(comm, trouble) {
    const array = await comm.array('u32', 3_000_000);
    const indices = randomIndices(1_000_000, array.length, 0);
    const out = new Uint32Array(indices.length);
    await comm.barrier();
    if (comm.rank > 0) {
      if (comm.rank === 1) compute(600);
      return array.close().catch(({ code }) => code);
    }
    await sleep(50);
    const options = { timeout: { timeoutMs: 100 }, signal: { signal: AbortSignal.timeout(50) } }[trouble];
    const handle = array.get(indices, { out, ...options });
    await rejects((async () => array.get(out))(), 'ERR_BUFFER_BUSY', 'get(u32 x 1000000)');
    if (trouble === 'changed') indices[indices.length - 1] = array.length;
    if (trouble === 'transferred') structuredClone(out.buffer, { transfer: [out.buffer] });
    return handle.catch(({ message, ranks }) => ({ message, ranks }));
  },
};

export default (comm, [name, argument]) => JOBS[name](checkTransport(comm), argument);
