/** A rank that trains the MNIST network once with each setting. */
import type { Communicator } from '@tutti/core';
import { accuracy, BATCH } from '../mnist/data-parallel.js';
import { loadDigits, shuffled } from '../mnist/digits.js';
import { Network, WEIGHTS } from '../mnist/network.js';
import { SETTINGS } from './settings.js';
import { sentBytes } from './sent-bytes.js';

export interface Trained {
  readonly setting: string;
  readonly accuracy: string;
  readonly bytesPerStep: number;
  readonly seconds: number;
}

const FIRST_RATE = 0.3;

export default async function train(comm: Communicator, plan: { epochs: number; seed: number }): Promise<Trained[]> {
  const { training, heldOut } = loadDigits();
  const gradient = comm.alloc('f32', WEIGHTS);
  const steps = (plan.epochs * training.length) / BATCH;
  const order = Array.from({ length: plan.epochs }, (_, epoch) => shuffled(training, 100 * plan.seed + epoch)).flat();
  const rows: Trained[] = [];
  for (const [setting, make] of Object.entries(SETTINGS)) {
    const network = new Network(plan.seed);
    const sumGradient = make(comm, gradient);
    let seconds = 0;
    const bytes = await sentBytes(comm, async () => {
      const start = performance.now();
      for (let step = 0; step < steps; step++) {
        gradient.fill(0);
        for (let i = comm.rank; i < BATCH; i += comm.size) network.accumulate(order[step * BATCH + i], gradient);
        await sumGradient();
        // The rate falls to zero, so that the accuracy is not that of whichever batch came last.
        network.descend(gradient, (FIRST_RATE * (1 - step / steps)) / BATCH);
      }
      seconds = (performance.now() - start) / 1000;
    });
    rows.push({ setting, accuracy: await accuracy(comm, network, heldOut), bytesPerStep: bytes / steps, seconds });
  }
  return rows;
}
