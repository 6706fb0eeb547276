// The other tests have their ranks in one thread. Here each has a TensorFlow.js of its own.
import { expect } from 'vitest';
import { testWith } from '../../../tools/conformance/harness/needs.js';
import { LAUNCHED } from '../../../tools/conformance/transports.js';

for (const transport of LAUNCHED.slice(0, 4)) {
  testWith(...transport.needs)(`ranks whose data or settings differ, on ${transport.name}`, async () => {
    expect(await transport.run(new URL('jobs/apart.js', import.meta.url), 2)).toEqual(
      Array(2).fill({ precision: [1, 1], step: [0, 1], average: [1, 2], code: 'ERR_MISMATCH' }),
    );
  });
}

for (const transport of LAUNCHED.slice(0, 4)) {
  testWith(...transport.needs)(
    `over a network, buckets arrive during the backward pass: ${transport.name}`,
    async () => {
      const [{ sharesHeap, counts }, other] = await transport.run(new URL('jobs/overlap.js', import.meta.url), 2);
      expect([counts, other.counts]).toEqual(Array(2).fill(sharesHeap ? [0, 0, 0, 1] : [0, 1, 2, 3]));
    },
  );
}
