// Sends and receives that are too long to be sent eagerly.
import { equal, rejects } from '@tutti/conformance/internal';

const LENGTH = 9001;
const valuesOf = (rank, tag = 0) => Int32Array.from({ length: LENGTH }, (_, i) => i * (rank + 2) + tag);
const ringOf = ({ rank, size }) => ({ to: (rank + 1) % size, from: (rank + size - 1) % size });

export default {
  async 'GPU: long messages go round a ring, also in place and into a longer buffer'(comm) {
    const { device, rank, size } = comm;
    const { to, from } = ringOf(comm);
    const [data, out] = [await device.upload(valuesOf(rank)), device.alloc('i32', LENGTH + 1)];
    const [, received] = await Promise.all([
      comm.send(data, { to, tag: 4 }),
      comm.recv(out, { from: 'any', tag: 'any' }),
    ]);
    equal([received, await device.read(out)], [{ from, tag: 4, count: LENGTH }, Int32Array.of(...valuesOf(from), 0)]);
    equal(comm.stats().bytesReceived >= 4 * LENGTH, size > 1);
    await comm.sendRecv(data, data, { to, from });
    equal(await device.read(data), valuesOf(from));
  },

  async 'GPU: long messages go round a ring both ways, beside a collective'(comm) {
    const { device, rank, size } = comm;
    const { to, from } = ringOf(comm);
    const [data, left, right] = await Promise.all([0, 1, 2].map(() => device.upload(valuesOf(rank))));
    for (let round = 0; round < 3; round++) {
      const sum = await device.upload(Int32Array.of(1));
      await Promise.all([
        comm.sendRecv(data, left, { to, from }),
        comm.allReduce(sum),
        comm.send(data, { to: from, tag: 1 }),
        comm.recv(right, { from: to, tag: 1 }),
      ]);
      equal(await Promise.all([left, right, sum].map((one) => device.read(one))), [
        valuesOf(from),
        valuesOf(to),
        [size],
      ]);
    }
  },

  async 'GPU: long messages keep their order among short ones and arrays, in both directions at once'(comm) {
    const { device, rank } = comm;
    const peer = Math.min(rank ^ 1, comm.size - 1);
    const lengths = [LENGTH, 3, LENGTH, LENGTH, LENGTH];
    const own = lengths.map((length, i) => valuesOf(rank, i).slice(0, length));
    const data = await Promise.all(own.map((array, i) => (i === 2 ? array : device.upload(array))));
    const outs = lengths.map((length, i) => (i === 3 ? new Int32Array(length) : device.alloc('i32', length)));
    const sends = data.map((buffer) => comm.send(buffer, { to: peer }));
    await Promise.all([...sends, ...outs.map((out) => comm.recv(out, { from: peer }))]);
    for (const [i, out] of outs.entries())
      equal(i === 3 ? out : await device.read(out), valuesOf(peer, i).slice(0, lengths[i]));
  },

  async 'GPU: long messages are received in any order of their tags'(comm) {
    const { device, rank } = comm;
    const { to, from } = ringOf(comm);
    const data = await Promise.all([1, 2].map((tag) => device.upload(valuesOf(rank, tag))));
    const [sends, out] = [data.map((buffer, i) => comm.send(buffer, { to, tag: i + 1 })), device.alloc('i32', LENGTH)];
    for (const tag of [2, 1]) {
      await comm.recv(out, { from, tag });
      equal(await device.read(out), valuesOf(from, tag));
    }
    await Promise.all(sends);
  },

  async 'GPU: a long message that does not fit, or that nobody receives, is an error'(comm) {
    if (comm.size === 1) return;
    const { device, rank } = comm;
    const data = device.alloc('i32', LENGTH);
    const [first, second, third] = [await comm.dup(), await comm.dup(), await comm.dup()];
    if (rank === 0) await rejects(first.send(data, { to: 1 }), 'ERR_MISMATCH', `sent i32 x ${LENGTH}`);
    if (rank === 1) await rejects(first.recv(device.alloc('f32', LENGTH), { from: 0 }), 'ERR_MISMATCH');
    if (rank === 0) await rejects(second.send(data, { to: 1, timeoutMs: 200 }), 'ERR_TIMEOUT', `send(i32 x ${LENGTH}`);
    await comm.barrier();
    if (rank === 0) await rejects(third.send(data, { to: 1 }), 'ERR_PEER_LOST', 'without receiving');
    await Promise.all([first, second, third].map((group) => group.close()));
  },
};
