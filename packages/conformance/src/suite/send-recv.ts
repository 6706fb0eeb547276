/** sendRecv, null peers, and every way that a message can travel. */
import type { Communicator, TuttiError } from '@tutti/core';
import { plainDevice } from '../reference/devices.js';
import { equal, ok, rejects, throws } from './expect.js';
import { illTyped, range, repeated, ring, type Scenarios } from './scenario.js';
import { sleep } from './timing.js';

/**
 * A length for each way that a message travels on a shared heap: in a cell's first line, in a whole cell, as the
 * longest eager message, lent within the call, and lent or streamed in pieces.
 */
const LENGTHS = [0, 1, 9, 8192, 8193, 70_001, 300_007];

function filled(comm: Communicator, kind: string, length: number, at: (index: number) => number): Int32Array {
  const array = kind === 'alloc' ? comm.alloc('i32', length) : new Int32Array(length);
  for (let i = 0; i < length; i++) array[i] = at(i);
  return array;
}

export const sendRecv: Scenarios = {
  async 'a ring of sendRecv, and of receives and sends in either order, at every length and from any memory'(comm) {
    const { to, from } = ring(comm);
    const exchanges: ((data: Int32Array, out: Int32Array) => Promise<unknown>)[] = [
      (data, out) => comm.sendRecv(data, out, { to, from, tag: 3 }),
      async (data, out) => (await Promise.all([comm.recv(out, { from, tag: 3 }), comm.send(data, { to, tag: 3 })]))[0],
      async (data, out) => (await Promise.all([comm.send(data, { to, tag: 3 }), comm.recv(out, { from, tag: 3 })]))[1],
    ];
    for (const [n, length] of LENGTHS.entries()) {
      for (let kinds = 0; kinds < 4; kinds++) {
        const [sent, received] = [kinds, kinds >> 1].map((bit) => ((bit + comm.rank) % 2 ? 'alloc' : 'plain'));
        const data = filled(comm, sent, length, (i) => 32 * i + comm.rank);
        const out = filled(comm, received, length + 1, () => -1);
        equal(await exchanges[(n + kinds + comm.rank) % 3](data, out), { from, tag: 3, count: length });
        ok(
          out.every((value, i) => value === (i < length ? 32 * i + from : -1)),
          `a message of ${length}, from ${sent} to ${received}`,
        );
        if (sent === 'alloc') comm.free(data);
        if (received === 'alloc') comm.free(out);
      }
    }
    const { bytesSent, bytesReceived } = comm.stats();
    equal([bytesSent, bytesReceived], repeated(2, comm.size > 1 ? 16 * LENGTHS.reduce((a, b) => a + b) : 0));
  },

  async 'sendRecv works on a copy where its buffers overlap'(comm) {
    const { to, from } = ring(comm);
    for (const kind of ['alloc', 'plain']) {
      for (const length of LENGTHS) {
        for (const shift of [0, 1]) {
          const whole = filled(comm, kind, length + 1, (i) => 32 * i + comm.rank);
          const out = whole.subarray(shift, shift + length);
          await comm.sendRecv(whole.subarray(0, length), out, { to, from });
          ok(
            out.every((value, i) => value === 32 * i + from),
            `${length} ${kind} elements, shifted by ${shift}`,
          );
        }
      }
    }
  },

  async 'sendRecv takes two tags, two dtypes and any source, and comes after earlier receives'(comm) {
    const { to, from } = ring(comm);
    const first = new Float64Array(1);
    const second = new Float64Array(1);
    const earlier = comm.recv(first, { from, tag: 5 });
    await comm.send(Float64Array.of(1), { to, tag: 5 });
    await comm.sendRecv(Float64Array.of(2), second, { to, from, tag: 5 });
    await earlier;
    equal([first, second], [[1], [2]]);
    const options = { to, from, tag: 10 + comm.rank };
    equal(await comm.sendRecv(first, second, { ...options, recvTag: 10 + from }), { from, tag: 10 + from, count: 1 });
    equal(await comm.sendRecv(first, second, { ...options, from: 'any', recvTag: 'any' }), {
      from,
      tag: 10 + from,
      count: 1,
    });
    const classOf = (rank: number): typeof Uint8Array | typeof Int16Array => (rank % 2 ? Uint8Array : Int16Array);
    const out = new (classOf(from))(2);
    await comm.sendRecv(classOf(comm.rank).of(7, comm.rank), out, { to, from });
    equal(out, [7, from]);
  },

  async 'a null peer, as at the edge of a grid, is done at once'(comm) {
    const { rank, size } = comm;
    const to = rank + 1 < size ? rank + 1 : null;
    const from = rank > 0 ? rank - 1 : null;
    for (const length of [2, 70_001]) {
      const out = new Int32Array(length).fill(-1);
      const got = await comm.sendRecv(new Int32Array(length).fill(rank), out, { to, from, tag: 4 });
      equal([got, out.at(-1)], [{ from, tag: 4, count: from === null ? 0 : length }, from ?? -1]);
    }
    const handles = [comm.send(new Uint8Array(1), { to: null }), comm.recv(new Uint8Array(1), { from: null, tag: 2 })];
    equal([handles.map(({ done }) => done), await handles[1]], [[true, true], { from: null, tag: 2, count: 0 }]);
    // A rank that is through first may abort it for the others.
    await comm.barrier().catch(({ code }: TuttiError) => equal(code, 'ERR_ABORTED'));
    comm.abort();
    await rejects(comm.sendRecv(new Uint8Array(1), new Uint8Array(1), { to: null, from: null }), 'ERR_ABORTED');
  },

  async 'sendRecv checks its arguments before it sends, and holds both buffers'(comm) {
    const { to, from } = ring(comm);
    const data = Int32Array.of(comm.rank);
    const out = new Int32Array(1);
    for (const [options, named] of [
      [{ to }, '`from`'],
      [{ from }, '`to`'],
      [{ to: 'any', from }, '`to`'],
      [{ to, from, tag: 'any' }, '`tag`'],
      [{ to, from, recvTag: -1 }, '`recvTag`'],
      [{ to, from, timeoutMs: 0 }, '`timeoutMs`'],
      [{ to, from, signal: 1 }, '`signal`'],
      [{ to, from, sendTag: 1 }, '`sendTag`'],
    ] as const)
      throws(() => comm.sendRecv(Int32Array.of(-1), out, illTyped(options)), 'ERR_INVALID_ARGUMENT', named);
    throws(() => comm.sendRecv(data, illTyped([0]), { to, from }), 'ERR_INVALID_ARGUMENT', '`out`');
    const handle = comm.sendRecv(data, out, { to, from, recvTag: 1 });
    throws(() => comm.sendRecv(Int32Array.of(-1), out, { to, from }), 'ERR_BUFFER_BUSY', 'sendRecv(i32 x 1');
    await comm.barrier();
    const other = new Int32Array(1);
    await comm.sendRecv(Int32Array.of(9), other, { to, from, tag: 1, recvTag: 0 });
    equal([await handle, out, other], [{ from, tag: 1, count: 1 }, [9], [from]]);
  },

  async "sendRecv's timeout, its signal and a message that does not fit each fail the communicator"(comm) {
    const two = new Uint8Array(2);
    for (const [options, code, out = new Uint8Array(2)] of [
      [() => ({ recvTag: 1, timeoutMs: 30 }), 'ERR_TIMEOUT'],
      [() => ({ recvTag: 1, signal: AbortSignal.timeout(5) }), 'ERR_ABORTED'],
      [() => ({ signal: AbortSignal.abort() }), 'ERR_ABORTED'],
      [() => ({}), 'ERR_MISMATCH', new Uint8Array(1)],
    ] as const) {
      const own = await comm.dup();
      await rejects(comm.rank === 0 ? own.sendRecv(two, out, { to: 0, from: 0, ...options() }) : own.barrier(), code);
      equal(own.error?.code, code);
      await own.close();
    }
  },

  async "sendRecv takes a device's buffers, and works inside a composed call"(comm) {
    const { to, from } = ring(comm);
    const device = plainDevice();
    const buffer = await device.upload(Int32Array.of(comm.rank, 7));
    equal(await comm.sendRecv(buffer, buffer, { to, from }), { from, tag: 0, count: 2 });
    equal(await device.read(buffer), [from, 7]);
    const data = filled(comm, 'alloc', 20_000, () => comm.rank);
    await comm.compose({ name: 'lap', writes: [data] }, function* (inner) {
      for (let hop = 0; hop < comm.size; hop++) yield inner.sendRecv(data, data, { to, from });
    });
    equal([data[0], data.at(-1)], [comm.rank, comm.rank]);
  },

  async 'short sends finish while their receiver waits in a collective, up to the allowance'(comm) {
    const { to, from } = ring(comm);
    const lengthOf = (i: number): number => (i % 2 ? 8192 : 3);
    const flood = async (): Promise<void> => {
      for (let i = 0; i < 50; i++) await comm.send(new Int32Array(lengthOf(i)).fill(i), { to });
    };
    if (comm.rank === 0) await flood();
    await comm.barrier();
    const out = new Int32Array(8192);
    for (let i = 0; from === 0 && i < 50; i++) {
      const { count } = await comm.recv(out, { from });
      equal([count, out[0], out[count - 1]], [lengthOf(i), i, i]);
    }
  },

  async 'many messages find their receives, in the reverse order of their tags'(comm) {
    const { to, from } = ring(comm);
    const tags = range(3000);
    const outs = new Int32Array(tags.length);
    const receive = (tag: number): Promise<unknown> => comm.recv(outs.subarray(tag, tag + 1), { from, tag });
    const early = tags
      .filter((tag) => tag % 2 === 0)
      .reverse()
      .map(receive);
    const sends = tags.map((tag) => comm.send(Int32Array.of(32 * tag + comm.rank), { to, tag }));
    await comm.barrier();
    for (const tag of tags.toReversed()) if (tag % 2 === 1) await receive(tag);
    await Promise.all([...early, ...sends]);
    ok(
      outs.every((value, tag) => value === 32 * tag + from),
      'each has its own',
    );
  },

  async 'a receive never gets bytes that a failed sender has changed'(comm) {
    if (comm.size === 1) return;
    const own = await comm.dup();
    const data = comm.alloc('i32', 50_000).fill(1);
    if (comm.rank === 0) {
      const sending = own.send(data, { to: 1 });
      own.abort();
      await rejects(sending, 'ERR_ABORTED');
      data.fill(2);
    } else if (comm.rank === 1) {
      await sleep(1);
      const got = await own.recv(data.fill(0), { from: 0 }).catch((error: TuttiError) => error.code);
      ok(got === 'ERR_ABORTED' || data.every((value) => value === 1), 'it fails, or has what was sent');
    }
    await comm.barrier();
    await own.close();
  },

  async 'the bits of a NaN survive a short message and a broadcast'(comm) {
    const bits = (): Uint32Array => Uint32Array.of(0x7f800001, 0xffc12345);
    const sent = new Float32Array(bits().buffer);
    const out = new Float32Array(2);
    await comm.sendRecv(sent, out, ring(comm));
    equal(new Uint32Array(out.buffer), bits());
    await comm.broadcast(comm.rank === 0 ? out : out.fill(0), { root: 0 });
    equal(new Uint32Array(out.buffer), bits());
  },
};
