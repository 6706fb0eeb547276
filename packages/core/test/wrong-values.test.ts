// Values that look like arrays, or are too large, get a TuttiError that says what to do.
import { customOp, encode, init } from '@tutti/core';
import { afterAll, expect, test } from 'vitest';

const comm = await init({ backend: 'wasm-cpu' });
afterAll(() => comm.close());

const proxy = new Proxy(new Float32Array(2), {});
const detached = new Float32Array(1);
structuredClone(detached, { transfer: [detached.buffer] });

test.each([
  ['a tensor', () => comm.allReduce({ shape: [2], dtype: 'float32', dataSync() {} }), /tensorDevice/],
  ['a promise', () => comm.broadcast(Promise.resolve(), { root: 0 }), /Await it/],
  ['a buffer', () => comm.send(new ArrayBuffer(8), { to: 0 }), /Make a view/],
  ['a Proxy', () => comm.allReduce(proxy), /Proxy.*array itself/],
  ['a Proxy to encode', () => encode('f16', proxy), /Proxy.*array itself/],
  ['a detached array to encode', () => encode('f16', detached), /transferred/],
  ['a detached identity', () => customOp(() => {}, { name: 'x', identity: detached }), /identity.*transferred/],
])('%s', (_, call, advice) => {
  expect(call).toThrow(
    expect.objectContaining({ code: 'ERR_INVALID_ARGUMENT', message: expect.stringMatching(advice) }),
  );
});

test.each([
  ['at its top', (bulk) => ({ bulk })],
  ['deep inside', (bulk) => [...Array(100).keys(), { a: new Map([[1, bulk]]) }]],
])('an object with more than 1 GiB %s is refused before it is copied', async (_, wrap) => {
  const [value, before] = [wrap(new Uint8Array(1.2e9)), process.resourceUsage().maxRSS];
  await expect(async () => comm.allGatherObject(value)).rejects.toThrow(/ERR_OUT_OF_MEMORY.*1 GiB.*typed arrays/);
  expect(process.resourceUsage().maxRSS - before).toBeLessThan(100 * 1024);
});
