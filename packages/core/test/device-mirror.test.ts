import { exerciseAllOn, exerciseOn, toyLibrary } from '@tutti/conformance/internal';
import { customOp, initAll, tensorDevice } from '@tutti/core';
import { expect, test } from 'vitest';

async function onRanks(size, run) {
  const comms = await initAll(size, { backend: 'wasm-cpu', timeoutMs: 20_000 });
  return Promise.all(comms.map((comm) => run(comm).finally(() => comm.close())));
}

/** The toy library, whose `download` gives a tensor's own memory unless it is told to copy. It notes the costly calls. */
function library(downloadCopies, changes = {}) {
  const toy = toyLibrary();
  const own = toy.adapter.download;
  const download = downloadCopies ? async (tensor) => (await own(tensor)).slice() : own;
  const [adapter, calls] = [{ ...toy.adapter, download, downloadCopies, ...changes }, []];
  for (const name of ['upload', 'download', 'slice', 'concat', 'combine']) {
    const method = adapter[name];
    adapter[name] = (...args) => (calls.push(name), method(...args));
  }
  return { ...toy, calls, device: tensorDevice(adapter) };
}

const LENGTH = 1_200_000;
const valuesOf = (rank, length = LENGTH) => new Int32Array(length).map((_, i) => i + 7 * rank);
const firstWrong = (array, expected) => array.findIndex((value, i) => value !== expected(i));

test.each([
  [false, { place: 'in' }],
  [true, { place: 'in' }],
  [true, { uneven: true, sides: ['out'] }],
  [true, { uneven: true }],
])('every long collective is right on tensors, with downloadCopies %s and %j', (copies, spec) =>
  onRanks(3, async (comm) => {
    const { device, live } = library(copies);
    await exerciseAllOn(comm, device, { count: 140_003, dtype: 'f64', flavour: 'exact', ...spec });
    expect(live.size).toBe(0);
  }),
);

test.each([false, true])('a long call downloads and uploads once, and changes no tensor (copies: %s)', (copies) =>
  onRanks(2, async (comm) => {
    const { device, make, calls } = library(copies);
    const [{ rank }, half] = [comm, LENGTH / 2];
    const tensor = make('i32', valuesOf(rank));
    for (const [call, cost, expected] of [
      [(buffer) => comm.allReduce(buffer), ['download', 'upload'], (i) => 2 * i + 7],
      [(buffer) => comm.allReduceBucketed([buffer]), ['download', 'upload'], (i) => 2 * i + 7],
      [(buffer) => comm.broadcast(buffer, { root: 0 }), [['download'], ['upload']][rank], (i) => i],
      [
        (buffer) => comm.allToAll(buffer, { out: buffer }),
        ['download', 'upload'],
        (i) => (i % half) + rank * half + 7 * Math.floor(i / half),
      ],
      [
        (buffer) => (rank === 0 ? comm.send(buffer, { to: 1 }) : comm.recv(buffer, { from: 0 })),
        [['download'], ['upload']][rank],
        (i) => i,
      ],
    ]) {
      const buffer = device.import(tensor);
      await call(buffer);
      expect(firstWrong(device.export(buffer).values, expected)).toBe(-1);
      expect(calls.splice(0)).toEqual(cost);
    }
    expect(firstWrong(tensor.values, (i) => i + 7 * rank)).toBe(-1);
  }),
);

test('so is every algorithm that works within the download, and every kind of op', () =>
  onRanks(3, async (comm) => {
    const { device, make } = library(true);
    const spec = { count: 131_075, dtype: 'f64', flavour: 'exact', place: 'in', root: 1 };
    for (const algorithm of ['direct', 'bruck', 'ring', 'halving-doubling', 'binomial'])
      await exerciseOn(comm, device, { ...spec, collective: 'allReduce', algorithm });
    for (const collective of ['scan', 'exclusiveScan', 'reduce'])
      for (const algorithm of ['sliced', 'chain']) await exerciseOn(comm, device, { ...spec, collective, algorithm });
    for (const op of ['avg', 'preMulSum']) await exerciseOn(comm, device, { ...spec, collective: 'allReduce', op });

    const op = customOp((left, right) => left.forEach((_, i) => (left[i] = i % 2 === 0 ? left[i] : right[i])), {
      name: 'first and last',
      width: 2,
    });
    const buffer = await comm.allReduce(device.import(make('i32', valuesOf(comm.rank, 300_000))), { op });
    expect(firstWrong(device.export(buffer).values, (i) => i + 14 * (i % 2))).toBe(-1);
  }));

test('a long bucket moves each of its tensors once', () =>
  onRanks(2, async (comm) => {
    const { device, make, calls } = library(true);
    const buffers = [300_001, 5, 200_000].map((length) => device.import(make('i32', valuesOf(comm.rank, length))));
    await comm.allReduceBucketed(buffers, { bucketBytes: 2 ** 22 });
    expect(buffers.map((buffer) => firstWrong(device.export(buffer).values, (i) => 2 * i + 7))).toEqual([-1, -1, -1]);
    expect(calls.join(' ')).toBe('download download download upload upload upload');
  }));

test("a download that is a view of the library's heap survives that heap's growing", () =>
  onRanks(2, async (comm) => {
    const heap = new WebAssembly.Memory({ initial: 100 });
    const download = ({ values }) => {
      const view = new Int32Array(heap.buffer, 64, values.length);
      view.set(values);
      return view;
    };
    const { device, make } = library(false, { download });
    const buffer = device.import(make('i32', valuesOf(comm.rank)));
    const handle = comm.allReduce(buffer);
    while (!handle.done) await new Promise((resolve) => setImmediate(() => resolve(heap.grow(0))));
    await handle;
    expect(firstWrong(device.export(buffer).values, (i) => 2 * i + 7)).toBe(-1);
  }));

test.each([
  [() => Promise.reject(new Error('the device is lost')), 'the device is lost'],
  [() => new Int32Array(3), `not ${4 * LENGTH} bytes long`],
  [() => new Float32Array(LENGTH), 'is needed'],
])('a bad download fails the call, which changes and leaks nothing (%#)', (download, text) =>
  onRanks(2, async (comm) => {
    const { device, make, live } = library(false, comm.rank === 0 ? { download } : {});
    const tensor = make('i32', valuesOf(comm.rank));
    const buffer = device.import(tensor);
    await expect(comm.allReduce(buffer)).rejects.toMatchObject({
      code: 'ERR_ABORTED',
      message: expect.stringContaining(text),
    });
    // The caller's, and the buffer's.
    expect([...live].map(({ values }) => values === tensor.values)).toEqual([true, true]);
  }),
);
