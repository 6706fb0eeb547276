/** Sends and receives. */
import type { Communicator } from '@tutti/core';
import { equal, ok, rejects } from './expect.js';
import { ring, type Scenarios } from './scenario.js';
import { sleep } from './timing.js';

export const messages: Scenarios = {
  async 'an exchange round a ring, at every length'(comm) {
    const { to, from } = ring(comm);
    for (const length of [0, 1, 8191, 8193, 16_385, 800_011]) {
      const data = Int32Array.from({ length }, (_, i) => i * 16 + comm.rank);
      const out = comm.alloc('i32', length + 1).fill(-1);
      const [, got] = await Promise.all([comm.send(data, { to, tag: 7 }), comm.recv(out, { from, tag: 7 })]);
      equal(got, { from, tag: 7, count: length });
      ok(
        out.every((value, i) => value === (i < length ? i * 16 + from : -1)),
        `a message of ${length}`,
      );
    }
  },

  async 'messages are ordered for each sender and tag, short and long alike'(comm) {
    const { to, from } = ring(comm);
    const lengthOf = (i: number): number => (i % 5 === 0 ? 20_000 : 1);
    const sends = Array.from({ length: 60 }, (_, i) =>
      comm.send(new Int32Array(lengthOf(i)).fill(i), { to, tag: i % 2 }),
    );
    const out = new Int32Array(20_000);
    for (const tag of [1, 0]) {
      for (let i = tag; i < 60; i += 2) equal([(await comm.recv(out, { from, tag })).count, out[0]], [lengthOf(i), i]);
    }
    await Promise.all(sends);
  },

  async 'a flood of short messages waits for its receiver, and all arrive'(comm) {
    const { to, from } = ring(comm);
    const sends = Array.from({ length: 3000 }, (_, i) => comm.send(new Int32Array(256).fill(i), { to }));
    await comm.barrier();
    ok(!sends.at(-1)!.done, 'the receiver holds only a bounded share');
    await comm.barrier();
    const out = new Int32Array(256);
    for (let i = 0; i < sends.length; i++) equal([(await comm.recv(out, { from })).count, out[255]], [256, i]);
    await Promise.all(sends);
  },

  async 'any source and any tag'(comm) {
    const sent = comm.send(Float64Array.of(comm.rank / 2), { to: 0, tag: 100 + comm.rank });
    const seen = new Set<number>();
    for (let i = 0; comm.rank === 0 && i < comm.size; i++) {
      const out = new Float64Array(1);
      const { from, tag } = await comm.recv(out, { from: 'any', tag: 'any' });
      equal([tag, out[0], seen.has(from)], [100 + from, from / 2, false]);
      seen.add(from);
    }
    await sent;
  },

  async 'messages bypass the order of collectives'(comm) {
    const { to, from } = ring(comm);
    const early = comm.rank === 0 ? comm.allReduce(1) : undefined;
    const [, { value }] = await Promise.all([comm.sendObject({ rank: comm.rank }, { to }), comm.recvObject({ from })]);
    equal(value, { rank: from });
    equal(await (early ?? comm.allReduce(1)), comm.size);
  },

  async 'an unmatched receive is cancelled alone, by its timeout or its signal'(comm) {
    const { to, from } = ring(comm);
    const out = new Uint8Array(1);
    await rejects(comm.recv(out, { from, timeoutMs: 20 }), 'ERR_TIMEOUT', 'recv');
    await rejects(comm.recv(out, { from, signal: AbortSignal.timeout(5) }), 'ERR_ABORTED');
    await rejects(comm.recv(out, { from, signal: AbortSignal.abort('early') }), 'ERR_ABORTED', 'early');
    await comm.barrier();
    await Promise.all([comm.send(Uint8Array.of(9), { to }), comm.recv(out, { from })]);
    equal([out, comm.error], [[9], undefined]);
  },

  async 'close rejects an unmatched receive'(comm) {
    await comm.barrier();
    const handle = comm.recv(new Uint8Array(1), { from: ring(comm).from });
    await comm.close();
    await rejects(handle, 'ERR_CLOSED');
  },

  async 'a longer message, another dtype or an object is a mismatch on every rank'(comm) {
    const sends: ((comm: Communicator) => Promise<void>)[] = [
      (c) => c.send(new Float32Array(3), { to: 0 }),
      (c) => c.send(new Int32Array(2), { to: 0 }),
      (c) => c.sendObject(1, { to: 0 }),
    ];
    for (const send of sends) {
      const own = await comm.dup();
      const out = Float32Array.of(5, 5);
      if (comm.rank === comm.size - 1) send(own).catch(() => {});
      await rejects(comm.rank === 0 ? own.recv(out, { from: 'any' }) : own.barrier(), 'ERR_MISMATCH', 'recv(f32 x 2');
      equal(out, [5, 5]);
      await own.close();
    }
  },

  async 'ranks that close with long sends to each other do not wait for ever'(comm) {
    const handle = comm.send(new Uint8Array(100_000), { to: ring(comm).to });
    const failure = rejects(handle, 'ERR_PEER_LOST', 'receiving');
    await comm.close();
    await failure;
  },

  async 'a message outlasts its sender, and a receive that nobody can answer fails'(comm) {
    if (comm.size === 1) return;
    if (comm.rank !== 0) return comm.send(Uint8Array.of(comm.rank), { to: 0 });
    await sleep(100);
    const out = new Uint8Array(1);
    for (let from = 1; from < comm.size; from++) equal([(await comm.recv(out, { from })).from, out[0]], [from, from]);
    await rejects(comm.recv(out, { from: 'any' }), 'ERR_PEER_LOST', 'left');
  },
};
