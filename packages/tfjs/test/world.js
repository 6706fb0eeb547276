// Real TensorFlow.js on each of its backends, with the ranks in this thread.
import { createRequire } from 'node:module';
import { afterEach, beforeAll, beforeEach, describe, expect } from 'vitest';

export { onRanks } from '../../compression/test/world.js';

const require = createRequire(import.meta.url);
export const tf = require('@tensorflow/tfjs');
require('@tensorflow/tfjs-backend-wasm');
// Without this, the cpu backend prints an advertisement.
tf.env().set('PROD', true);

const held = () => {
  const { numTensors, numDataBuffers, numBytes } = tf.memory();
  return { numTensors, numDataBuffers, numBytes, inBackend: tf.backend().numDataIds() };
};

/** Each test must also end with the tensors that it began with. */
export function onEachBackend(tests) {
  describe.each(['cpu', 'wasm'])('%s', (backend) => {
    let before;
    beforeAll(async () => expect(await tf.setBackend(backend)).toBe(true));
    beforeEach(() => void (before = held()));
    afterEach(() => expect(held()).toEqual(before));
    tests(backend);
  });
}

export const valuesOf = (length, rank, salt = 0) =>
  Float32Array.from({ length }, (_, i) => Math.sin(1 + i + 100.3 * rank + 7.7 * salt) * 2 ** (i % 5));

export const failure = (code, text) => expect.objectContaining({ code, message: expect.stringContaining(text) });

export const near = (values) => values.map((value) => expect.closeTo(value, 5));
const nearEach = (lists) => Object.fromEntries(Object.entries(lists).map(([name, list]) => [name, near(list)]));

/** Every rank has the same bits, which are those of `expected` to rounding. */
export function expectAlike(ranks, expected) {
  expect(ranks).toEqual(ranks.map(() => ranks[0]));
  expect(ranks[0]).toEqual(nearEach(expected));
}
