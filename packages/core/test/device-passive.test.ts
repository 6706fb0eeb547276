// A device without reductions, where its call runs on host copies and has no round of its own.
import { allReduceCompressed, topK } from '@tutti/compression';
import { passiveDevice } from '@tutti/conformance/internal';
import { BaseDevice, initAll } from '@tutti/core';
import { expect, onTestFinished, test } from 'vitest';

async function twoRanks() {
  const comms = await initAll(2, { backend: 'wasm-cpu', timeoutMs: 60_000 });
  onTestFinished(() => Promise.all(comms.map((comm) => comm.close())));
  return comms;
}

/** A buffer whose reads wait until they are let go. */
function heldBuffer() {
  const held = { writes: 0 };
  const gate = new Promise((resolve) => (held.letGo = resolve));
  const driver = { supports: () => true, alloc() {}, free() {}, read: () => gate, write: () => void held.writes++ };
  held.buffer = new BaseDevice('held', driver).alloc('f32', 4);
  return held;
}

test('a mismatch describes the calls as the ranks made them', async () => {
  const [first, second] = await twoRanks();
  const calls = [first.allReduce(passiveDevice().alloc('f32', 4)), second.allReduce(new Float32Array(5))];
  for (const { reason } of await Promise.allSettled(calls))
    expect(reason.message).toMatch(/^ERR_MISMATCH: collective 1\b.*\n.*f32 x 4, sum\)\n.*f32 x 5, sum\)/);
});

test('a device that never answers times out, and its call settles once it has stopped', async () => {
  const [first, second] = await twoRanks();
  const held = heldBuffer();
  const own = first.allReduce(held.buffer, { timeoutMs: 200 });
  await expect(second.allReduce(new Float32Array(4))).rejects.toMatchObject({ code: 'ERR_TIMEOUT' });
  held.letGo();
  await expect(own).rejects.toMatchObject({ code: 'ERR_TIMEOUT' });
  expect(held.writes).toBe(0);
});

test('a peer that waits for a stalled device names its rank', async () => {
  const [first, second] = await twoRanks();
  const held = heldBuffer();
  const own = first.allReduce(held.buffer).catch((error) => error);
  const timedOut = { code: 'ERR_TIMEOUT', ranks: [0] };
  await expect(second.allReduce(new Float32Array(4), { timeoutMs: 200 })).rejects.toMatchObject(timedOut);
  held.letGo();
  expect(await own).toMatchObject(timedOut);
});

test('composed calls give the same with a buffer on one rank as with arrays on all', async () => {
  const comms = await twoRanks();
  const device = passiveDevice();
  const run = (usesDevice) =>
    comms.map(async (comm) => {
      const array = Float32Array.from({ length: 50 }, (_, i) => Math.sin(i + comm.rank));
      const data = usesDevice && comm.rank === 0 ? await device.upload(array) : array;
      const gathered = await comm.allGatherV(data.subarray(comm.rank));
      const exchanged = await comm.allToAllV(data, [20, 30]);
      return [gathered, exchanged];
    });
  expect(await Promise.all(run(true))).toEqual(await Promise.all(run(false)));
});

test('its buffers can be compressed, but only if every rank has one', async () => {
  const comms = await twoRanks();
  const device = passiveDevice();
  const compress = (...usesDevice) =>
    comms.map(async (comm) => {
      const array = Float32Array.from({ length: 50 }, (_, i) => Math.sin(i + comm.rank));
      const data = usesDevice[comm.rank] ? await device.upload(array) : array;
      await allReduceCompressed(comm, data, { compressor: topK({ ratio: 0.1 }), residual: null });
      return data === array ? array : device.read(data);
    });
  expect(await Promise.all(compress(true, true))).toEqual(await Promise.all(compress(false, false)));
  for (const { reason } of await Promise.allSettled(compress(true, false)))
    expect(reason.message).toMatch(/^ERR_MISMATCH.*\n.*on a device/);
});
