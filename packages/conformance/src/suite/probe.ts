/** `probe`, which waits as a receive does and leaves the message. */
import { BF16Bits, type DType } from '@tutti/core';
import { equal, ok, rejects, throws } from './expect.js';
import { illTyped, range, ring, type Scenarios } from './scenario.js';
import { sleep } from './timing.js';

export const probe: Scenarios = {
  async 'probe describes a message of any length and kind, and leaves it'(comm) {
    const { to, from } = ring(comm);
    for (const count of [0, 3, 8193, 40_001]) {
      const plain = Int32Array.from({ length: count }, (_, i) => 32 * i + comm.rank);
      const inHeap = comm.alloc('i32', count);
      inHeap.set(plain);
      const onDevice = await comm.device.upload(plain);
      for (const [tag, data] of [plain, inHeap, onDevice].entries()) {
        const early = (tag + count) % 2 === 0 ? comm.probe({ from, tag }) : undefined;
        const sent = comm.send(data, { to, tag });
        const found = await (early ?? comm.probe({ from: 'any', tag: 'any' }));
        equal(found, { from, tag, dtype: 'i32', count });
        equal(await comm.probe({ from, tag: 'any' }), found);
        const out = comm.alloc(found.dtype as DType, found.count);
        equal(await comm.recv(out, { from, tag }), { from, tag, count });
        ok(
          (out as Int32Array).every((value, i) => value === 32 * i + from),
          `a message of ${count} is whole`,
        );
        await sent;
        comm.free(out);
      }
      comm.free(inHeap);
      onDevice.dispose();
    }
    await Promise.all([comm.send(new BF16Bits(5), { to, tag: 8 }), comm.sendObject('text', { to, tag: 9 })]);
    equal((await comm.probe({ from, tag: 9 })).dtype, 'object');
    equal(await comm.probe({ from, tag: 'any' }), { from, tag: 8, dtype: 'bf16', count: 5 });
    equal((await comm.recvObject({ from, tag: 9 })).value, 'text');
  },

  async 'probes and receives match in the order of their calls'(comm) {
    const { to, from } = ring(comm);
    const out = new Uint8Array(9);
    const handles = [
      ...range(20).map(() => comm.probe({ from })),
      comm.recv(out.subarray(0, 1), { from }),
      comm.probe({ from: 'any', tag: 'any' }),
      comm.recv(out.subarray(1, 3), { from }),
      comm.recv(out.subarray(3, 6), { from }),
      comm.probe({ from }),
    ];
    await comm.barrier();
    for (const length of [1, 2, 3, 4]) await comm.send(new Uint8Array(length).fill(length), { to });
    equal(
      (await Promise.all(handles)).map(({ count }) => count),
      [...range(21).map(() => 1), 2, 2, 3, 4],
    );
    equal([(await comm.recv(out.subarray(5), { from })).count, out], [4, [1, 2, 2, 3, 3, 4, 4, 4, 4]]);
  },

  async 'probe finds a message behind a flood, and works in a composed call and in waitSync'(comm) {
    const { to, from } = ring(comm);
    // These leave the sender no credit, not even for the offer of a device's buffer.
    const lengths = [...range(33).map(() => 32_000), ...range(300).map(() => 0)];
    const flood = lengths.map((length) => comm.send(new Uint8Array(length), { to }));
    const onDevice = await comm.device.upload(new Float32Array(20_000).fill(comm.rank));
    const last = comm.send(onDevice, { to, tag: 1 });
    const out = new Float32Array(20_000);
    const [found, again] = await Promise.all([
      comm.probe({ from, tag: 1 }),
      comm.probe({ from, tag: 1 }),
      comm.recv(out, { from, tag: 1 }),
    ]);
    equal([found, again, out.at(-1)], [{ from, tag: 1, dtype: 'f32', count: 20_000 }, found, from]);
    for (const length of lengths) equal((await comm.recv(new Uint8Array(length), { from })).count, length);
    await Promise.all([...flood, last]);
    onDevice.dispose();

    const composed = comm.compose({ name: 'pass on' }, function* (inner) {
      const probed = inner.probe({ from });
      yield inner.barrier();
      void inner.send(new Int8Array(comm.rank + 1).fill(7), { to });
      const got = new Int8Array(((yield probed) as { count: number }).count);
      yield inner.recv(got, { from });
      return got;
    });
    equal(await composed, new Int8Array(from + 1).fill(7));
    if (!comm.capabilities.blocking) return;
    const waiting = comm.probe({ from, tag: 2 });
    await comm.send(new Int16Array(2), { to, tag: 2 });
    equal(waiting.waitSync(), { from, tag: 2, dtype: 'i16', count: 2 });
  },

  async 'a probe is cancelled alone by its timeout, its signal or close, and one of nobody is done at once'(comm) {
    const { from } = ring(comm);
    await rejects(comm.probe({ from, tag: 3, timeoutMs: 20 }), 'ERR_TIMEOUT', `probe(from ${from}, tag 3)`);
    await rejects(comm.probe({ from: 'any', signal: AbortSignal.timeout(5) }), 'ERR_ABORTED', 'probe(from any');
    await rejects(comm.probe({ from, signal: AbortSignal.abort('early') }), 'ERR_ABORTED', 'early');
    throws(() => comm.probe(illTyped(undefined)), 'ERR_INVALID_ARGUMENT', 'probe: `from`');
    throws(() => comm.probe({ from, tag: -1 }), 'ERR_INVALID_ARGUMENT', 'probe: `tag`');
    const nobody = [
      comm.probe({ from: null, tag: 4 }),
      comm.sendObject(1, { to: null }),
      comm.recvObject({ from: null }),
    ];
    ok(
      nobody.every(({ done }) => done),
      'calls with a null peer are done at once',
    );
    equal(await Promise.all(nobody), [
      { from: null, tag: 4, count: 0, dtype: undefined },
      undefined,
      { from: null, tag: 0, value: undefined },
    ]);
    await comm.barrier();
    const handle = comm.probe({ from });
    await comm.close();
    await rejects(handle, 'ERR_CLOSED', 'probe');
  },

  async 'a probe sees a message that outlasts its sender, and fails once nobody can send'(comm) {
    if (comm.size === 1) return;
    if (comm.rank !== 0) return comm.send(new Uint8Array(comm.rank), { to: 0 });
    await sleep(50);
    equal((await comm.probe({ from: 1 })).count, 1);
    await rejects(comm.probe({ from: 1, tag: 1 }), 'ERR_PEER_LOST', 'left', 'probe(from 1, tag 1)');
  },
};
