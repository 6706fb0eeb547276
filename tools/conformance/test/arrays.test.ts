import { initAll } from '@tutti/core';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { testWith } from '../harness/needs.js';
import { HOST_HEAP, TCP, THREADS, UCX_NO_HEAP } from '../transports.js';

const JOBS = new URL('../jobs/arrays.js', import.meta.url);
const settle = (transport, ...rest) => transport.settle(JOBS, ...rest);

test.each([
  ['2^31 on one heap', THREADS, 2 ** 31 + 1001],
  ['2^32 across heaps', TCP, 2 ** 32 + 1001],
])('an array is longer than %s', async (_, transport, length) => {
  for (const layout of ['block', 'cyclic'])
    expect(await settle(transport, 3, ['long', { length, layout }])).toEqual(Array(3).fill(undefined));
});

test('long updates with wide operands keep their order on a large array', async () => {
  expect(await settle(THREADS, 2, ['wideOperands'])).toEqual([undefined, undefined]);
});

testWith(...HOST_HEAP.needs)("an array that does not fit its host's heap goes by messages", async () => {
  const outcomes = await settle(HOST_HEAP, 2, ['overflows'], { heapBytes: 2 ** 25 });
  expect(outcomes.sort()).toEqual([
    [400_000, false],
    [400_000, true],
  ]);
});

test('batches of 120 MB go through bounded scratch', async () => {
  expect(Math.max(...(await settle(TCP, 2, ['memory'])))).toBeLessThan(48);
});

describe.each([THREADS, TCP, HOST_HEAP, UCX_NO_HEAP])('$name', (transport) => {
  testWith(...transport.needs)('a rank that dies among batches fails them, and the rest go on', async () => {
    const [first, , last] = await settle(transport, 3, ['dies']);
    expect([first, last]).toEqual(Array(2).fill({ ranks: [1], counted: 200_000 }));
  });
});

test.each([
  ['timeout', /ERR_TIMEOUT: rank 0 has waited 100 ms in get\(u32 x 1000000\), for rank 1\./, [1]],
  ['signal', /ERR_ABORTED: rank 0 aborted get\(u32 x 1000000\) by its signal/, [0]],
  ['changed', /ERR_ABORTED: .*`indices` were changed while it was pending/, [0]],
  ['transferred', /ERR_ABORTED: .*transferred or resized/, [0]],
])('a batch that waits for a busy owner ends with a clear error: %s', async (trouble, message, ranks) => {
  expect(await settle(TCP, 2, ['busyOwner', trouble])).toEqual([
    { message: expect.stringMatching(message), ranks },
    message.source.split(':')[0],
  ]);
});

test.each([2, 4, 7])('on %i ranks, an index finds its cell for any length and layout', async (size) => {
  const comms = await initAll(size, { backend: 'wasm-cpu' });
  const lengths = fc.oneof(fc.integer({ min: 1, max: 300 }), fc.integer({ min: 1, max: 2 ** 22 }));
  const property = fc.asyncProperty(
    lengths,
    fc.constantFrom('block', 'cyclic'),
    fc.nat(),
    async (length, layout, any) => {
      const arrays = await Promise.all(comms.map((comm) => comm.array('u8', length, { layout })));
      const block = Math.ceil(length / size);
      const edges = comms.flatMap((_, rank) => [rank * block, rank * block + block - 1]);
      const indices = [...new Set([...edges, any % length, length - 1].filter((index) => index < length))];
      await arrays[0].put(
        Uint32Array.from(indices),
        Uint8Array.from(indices, (_, i) => i + 1),
      );
      const held = indices.map((index) =>
        layout === 'block'
          ? arrays[Math.floor(index / block)].local[index % block]
          : arrays[index % size].local[Math.floor(index / size)],
      );
      expect(held).toEqual(indices.map((_, i) => i + 1));
      await Promise.all(arrays.map((array) => array.close()));
    },
  );
  // The longest array with short keys comes first, while the heap's pages need no zeroing.
  await fc.assert(property, {
    seed: size,
    numRuns: 60,
    examples: [[2 ** 31, size === 4 ? 'cyclic' : 'block', 2 ** 31 - 9]],
  });
  await Promise.all(comms.map((comm) => comm.close()));
});
