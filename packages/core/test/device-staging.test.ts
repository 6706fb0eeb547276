import { exerciseAllOn, exerciseOn, plainDevice, toyLibrary } from '@tutti/conformance/internal';
import { initAll, tensorDevice } from '@tutti/core';
import { expect, test } from 'vitest';

async function onRanks(size, run) {
  const comms = await initAll(size, { backend: 'wasm-cpu', timeoutMs: 20_000 });
  return Promise.all(comms.map((comm) => run(comm).finally(() => comm.close())));
}

/** A device whose calls of one method wait until they are let go. */
function heldDevice(method) {
  const held = {};
  const gate = new Promise((resolve) => (held.letGo = resolve));
  held.reached = new Promise((reached) => (held.device = plainDevice((name) => name === method && (reached(), gate))));
  return held;
}

test('every collective is right over several segments, with and without counts', () =>
  onRanks(3, async (comm) => {
    const device = plainDevice();
    await exerciseAllOn(comm, device, { count: 200_003, dtype: 'f64', flavour: 'exact', place: 'in' });
    await exerciseAllOn(comm, device, { count: 70_001, dtype: 'f64', flavour: 'exact', uneven: true });
    expect(device.live).toBe(0);
  }));

test('every algorithm runs on a device', () =>
  onRanks(5, async (comm) => {
    const forced = {
      allReduce: ['direct', 'bruck', 'ring', 'halving-doubling', 'binomial'],
      exclusiveScan: ['sliced', 'chain'],
      scan: ['sliced', 'chain'],
      reduce: ['sliced', 'chain', 'binomial'],
      broadcast: ['chain'],
      allGather: ['bruck', 'ring'],
      allToAll: ['bruck'],
      gather: ['binomial'],
      scatter: ['binomial'],
    };
    for (const [collective, algorithms] of Object.entries(forced)) {
      for (const algorithm of algorithms)
        await exerciseOn(comm, plainDevice(), { collective, algorithm, count: 23, dtype: 'i32', place: 'in', root: 2 });
    }
  }));

test('a device is never asked for more than 4 MiB at once', () =>
  onRanks(2, async (comm) => {
    const device = plainDevice();
    const [peer, buffer] = [1 - comm.rank, device.alloc('f64', 1_200_000)];
    await comm.allReduce(buffer);
    await comm.allToAll(buffer, { out: buffer });
    await comm.exclusiveScan(buffer);
    await (comm.rank === 0 ? comm.send(buffer, { to: peer }) : comm.recv(buffer, { from: peer }));
    expect(device.longest).toBe(4 * 2 ** 20);
  }));

test('a bad buffer is refused at the call, and the communicator goes on', () =>
  onRanks(1, async (comm) => {
    const device = plainDevice();
    const buffer = device.alloc('f32', 4);
    for (const [call, complaint] of [
      [() => comm.allReduce({ ...buffer, dtype: 'f128' }), /its dtype is 'f128'/],
      [() => comm.allReduce({ ...buffer, length: 3 }), /3 f32 do not take 16 bytes/],
      [() => comm.allReduce({ ...buffer, device: {} }), /its device has no `supports`/],
      [() => comm.send({ ...buffer, disposed: true }, { to: 0 }), /disposed/],
      [() => comm.allReduce(buffer, { dtype: 'bf16' }), /DeviceBuffer of f32/],
      [() => comm.allReduce(buffer, { out: device.alloc('f32', 5) }), /must have 4 elements/],
      [() => comm.allReduce(buffer, { out: device.alloc('i32', 4) }), /must hold f32/],
      [() => comm.allReduce(buffer, { algorithm: 'inline' }), /for buffers in host memory/],
      [() => comm.allReduce(buffer, { algorithm: 'ring', reproducible: true }), /rank order/],
      [() => comm.allReduceBucketed([buffer, buffer.subarray(3)]), /overlap/],
      [() => comm.preMulSum(buffer, 'f32'), /must hold one f32/],
    ]) {
      expect(call).toThrow(complaint);
    }
    expect(await comm.allGather(buffer)).toEqual(new Float32Array(4));
  }));

test('a device that reads the wrong length fails the call', () =>
  onRanks(1, async (comm) => {
    const device = Object.assign(plainDevice(), { read: async () => new Float32Array(3) });
    await expect(comm.allGather(device.alloc('f32', 4))).rejects.toThrow(
      /was to read 4 f32, but gave a Float32Array of 3/,
    );
  }));

test.each([
  ['a collective', (comm, out) => comm.allGather(Float32Array.of(1), { out })],
  ['a receive', (comm, out) => (comm.send(Float32Array.of(1), { to: 0 }), comm.recv(out, { from: 0 }))],
  ['a composed call', (comm, out) => comm.allReduceBucketed([out])],
])('%s that fails settles only once its device has stopped writing', (_, start) =>
  onRanks(1, async (comm) => {
    const { device, reached, letGo } = heldDevice('write');
    const handle = start(comm, device.alloc('f32', 1));
    const rejection = expect(handle).rejects.toThrow(/ERR_ABORTED/);
    await reached;
    comm.abort();
    await new Promise((resolve) => setTimeout(resolve, 10));
    expect(handle.done).toBe(false);
    letGo();
    await rejection;
  }),
);

test.each([
  ['a collective', (comm, buffer, options) => comm.allReduce(buffer, options)],
  ['a send', (comm, buffer, options) => comm.send(buffer, { to: 0, ...options })],
  [
    'a scalar',
    (comm, buffer, options) => comm.allReduce(new Float32Array(1), { op: comm.preMulSum(buffer, 'f32'), ...options }),
  ],
])('a device that stalls %s is timed out', (_, start) =>
  onRanks(1, async (comm) => {
    const { device, letGo } = heldDevice('read');
    const rejection = expect(start(comm, device.alloc('f32', 1), { timeoutMs: 40 })).rejects.toThrow(/ERR_TIMEOUT/);
    await expect.poll(() => comm.error).toBeDefined();
    letGo();
    await rejection;
  }),
);

test("a composed call's body may use the device buffers that it holds", () =>
  onRanks(2, async (comm) => {
    const device = tensorDevice(toyLibrary().adapter);
    const buffer = device.alloc('i32', 1);
    await comm.compose({ name: 'fill and sum', writes: [buffer] }, function* (inner) {
      void device.write(buffer, Int32Array.of(inner.rank + 1));
      yield inner.allReduce(buffer);
    });
    expect(await device.read(buffer)).toEqual(Int32Array.of(3));
  }));
