/** Data-parallel training: each rank takes a share of every batch, and all add up their gradients. */
import { createHash } from 'node:crypto';
import type { Communicator } from '@tutti/core';
import type { Digit } from './digits.js';
import { OUTPUT_WEIGHTS, type Network } from './network.js';

export const BATCH = 40;
export const EPOCHS = 5;
const LEARNING_RATE = 0.3;

function shareOf<T>({ rank, size }: Communicator, items: readonly T[]): T[] {
  return items.filter((_, i) => i % size === rank);
}

/** Returns this rank's share of the loss. The weights change only if both allReduces succeed. */
export async function step(
  comm: Communicator,
  network: Network,
  batch: readonly Digit[],
  gradient: Float32Array,
): Promise<number> {
  const digits = shareOf(comm, batch);
  gradient.fill(0);
  const passes = digits.map((digit) => network.backThroughOutput(digit, gradient));
  // The output layer's gradient is summed while the hidden layer's is still being worked out.
  const outputLayer = comm.allReduce(gradient.subarray(OUTPUT_WEIGHTS));
  digits.forEach((digit, i) => network.backThroughHidden(digit, passes[i].hiddenError, gradient));
  await Promise.all([outputLayer, comm.allReduce(gradient.subarray(0, OUTPUT_WEIGHTS))]);
  network.descend(gradient, LEARNING_RATE / batch.length);
  return passes.reduce((total, { loss }) => total + loss, 0);
}

export async function accuracy(comm: Communicator, network: Network, digits: readonly Digit[]): Promise<string> {
  const right = shareOf(comm, digits).filter((digit) => network.predict(digit) === digit.label).length;
  return `${((100 * (await comm.allReduce(right))) / digits.length).toFixed(1)}%`;
}

export async function report(comm: Communicator, network: Network, heldOut: readonly Digit[]): Promise<void> {
  const score = await accuracy(comm, network, heldOut);
  const digests = await comm.allGatherObject(createHash('sha256').update(network.weights).digest('hex'));
  if (new Set(digests).size > 1) throw new Error(`The ranks' weights differ: ${digests.join(', ')}`);
  if (comm.rank !== 0) return;
  console.log(`Held-out accuracy: ${score} of ${heldOut.length} digits`);
  console.log(`The weights are identical on all ${comm.size} ranks (SHA-256 ${digests[0].slice(0, 16)})\n`);
}
