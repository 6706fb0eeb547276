import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { tutti } from '../../tools/conformance/harness/processes.js';

test('TensorFlow.js learns MNIST on two threads, which end with the same weights', async () => {
  const { status, stdout } = await tutti(['run', '-n', 2, fileURLToPath(new URL('../dist/tfjs.js', import.meta.url))])
    .done;
  const lines = stdout.trim().split('\n');
  expect([status, lines]).toEqual([0, [lines[0], lines[0]]]);
  // The first weights are random.
  expect(Number(/accuracy: ([\d.]+)%/.exec(lines[0])[1])).toBeGreaterThan(85);
});
