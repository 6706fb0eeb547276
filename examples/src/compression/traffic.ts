/** A rank that counts the bytes of a step with each setting. They do not depend on the gradient's values. */
import type { Communicator } from '@tutti/core';
import { WEIGHTS } from '../mnist/network.js';
import { SETTINGS } from './settings.js';
import { sentBytes } from './sent-bytes.js';

const STEPS = 10;

export default async function count(comm: Communicator): Promise<Record<string, number>> {
  const values = Float32Array.from({ length: WEIGHTS }, (_, i) => Math.sin(i + comm.rank));
  const gradient = new Float32Array(WEIGHTS);
  const bytesPerStep: Record<string, number> = {};
  for (const [setting, make] of Object.entries(SETTINGS)) {
    const sumGradient = make(comm, gradient);
    const bytes = await sentBytes(comm, async () => {
      for (let step = 0; step < STEPS; step++) {
        gradient.set(values);
        await sumGradient();
      }
    });
    bytesPerStep[setting] = bytes / STEPS;
  }
  return bytesPerStep;
}
