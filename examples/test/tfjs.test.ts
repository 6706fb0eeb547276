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

test(
  'model.fit ends with the bits of an undisturbed run, though two processes are killed',
  { timeout: 180_000 },
  async () => {
    const example = fileURLToPath(new URL('../dist/heal.js', import.meta.url));
    const { status, stdout, stderr } = await tutti([
      'run',
      '-n',
      3,
      '--mode',
      'processes',
      '--max-restarts',
      2,
      example,
    ]).done;
    expect(status, stderr).toBe(0);
    // The second to die is rank 1 of the healed job, which the launcher knows as rank 2.
    expect(stderr.match(/rank \d was killed by SIGKILL/g)).toEqual(
      [0, 2].map((rank) => `rank ${rank} was killed by SIGKILL`),
    );
    expect(stdout.trim().split('\n')).toEqual([
      ...[0, 1, 2].map((epoch) => `Training from epoch ${epoch}, after ${epoch} restarts`),
      expect.stringMatching(/accuracy: 9\d\.\d%/),
      expect.stringContaining("the same bits as an undisturbed run's"),
    ]);
  },
);
