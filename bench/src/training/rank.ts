/**
 * One rank of the benchmark `overlap`. It times its backward pass, and then limits its host's link so that averaging the
 * gradients takes as long. Its arguments are the model's layers, their width, the batch, the steps and the rounds.
 */
import { execFileSync } from 'node:child_process';
import { isDeepStrictEqual } from 'node:util';
import * as tf from '@tensorflow/tfjs';
import '@tensorflow/tfjs-backend-wasm';
import { init } from '@tutti/core';
import { distribute, saveState } from '@tutti/tfjs';
import { median } from '../running.js';

export interface Times {
  readonly KiB: number;
  readonly batch: number;
  readonly 'Mbit/s': number;
  readonly backwardMs: number;
  /** One allreduce of all the gradients, with nothing else to do. */
  readonly sendMs: number;
  /** A step of `fit` without `distribute`. */
  readonly aloneMs: number;
  /** A step whose gradients all leave after the backward pass. */
  readonly oneBucketMs: number;
  readonly fitMs: number;
}

const SAMPLES = 8;
const [layers, units, batchSize, steps, rounds] = process.argv.slice(2).map(Number);

await tf.setBackend('wasm');
const comm = await init();
const [xs, ys] = [1, 2].map((salt) =>
  tf.randomNormal([steps * batchSize, units], 0, 1, 'float32', salt + 2 * comm.rank),
);

function makeModel(): tf.LayersModel {
  const model = tf.sequential();
  for (let seed = 1; seed <= layers; seed++) {
    const kernelInitializer = tf.initializers.heNormal({ seed });
    model.add(tf.layers.dense({ inputShape: [units], units, activation: 'relu', kernelInitializer }));
  }
  model.compile({ optimizer: tf.train.sgd(0.01), loss: 'meanSquaredError' });
  return model;
}

const [alone, oneBucket, overlapped] = [makeModel(), makeModel(), makeModel()];
const gradients = new Float32Array(alone.countParams());
await distribute(comm, oneBucket, { bucketBytes: gradients.byteLength });
await distribute(comm, overlapped);

/** The median of some samples, each of which begins together on both ranks and counts on the slower. */
async function timeOf(sample: () => number | Promise<number>): Promise<number> {
  const samples: number[] = [];
  for (let i = 0; i < SAMPLES; i++) {
    await comm.barrier();
    samples.push(await comm.allReduce(await sample(), { op: 'max' }));
  }
  return median(samples);
}

function backward(): number {
  let start = 0;
  function loss(): tf.Scalar {
    const outputs = alone.apply(xs.slice(0, batchSize)) as tf.Tensor;
    const mean = tf.metrics.meanSquaredError(ys.slice(0, batchSize), outputs).mean<tf.Scalar>();
    start = performance.now();
    return mean;
  }
  const variables = alone.trainableWeights.map((weight) => weight.read() as tf.Variable);
  tf.dispose(tf.variableGrads(loss, variables));
  return performance.now() - start;
}

async function send(): Promise<number> {
  // The link is left idle for a moment, as it is in a step. That refills its burst.
  await new Promise((resolve) => setTimeout(resolve, 10));
  await comm.barrier();
  const start = performance.now();
  await comm.allReduce(gradients, { op: 'avg' });
  return performance.now() - start;
}

/** The time from one batch's end to the next. */
async function step(model: tf.LayersModel): Promise<number> {
  const ends: number[] = [];
  const onBatchEnd = (): void => void ends.push(performance.now());
  await comm.barrier();
  await model.fit(xs, ys, { batchSize, shuffle: false, yieldEvery: 'never', callbacks: { onBatchEnd } });
  return comm.allReduce(median(ends.slice(1).map((end, i) => end - ends[i])), { op: 'max' });
}

/** The burst is a small part of the gradients, which would otherwise pass unchecked, but it must hold a packet. */
function limitLink(bitsPerSecond: number): void {
  const burst = String(Math.max(gradients.byteLength >> 5, 10_240));
  const limits = ['rate', `${Math.round(bitsPerSecond)}bit`, 'burst', burst, 'limit', '16m'];
  execFileSync('tc', ['qdisc', 'replace', 'dev', 'eth0', 'root', 'tbf', ...limits]);
}

for (let pass = 0; pass < 2; pass++) for (const model of [alone, oneBucket, overlapped]) await step(model);
let rate = (8000 * gradients.byteLength) / (await timeOf(backward));
const all: Times[] = [];
for (let round = 0; round < rounds; round++) {
  // Headers, the burst and the processor also count, so each round corrects the rate by a trial.
  const backwardMs = await timeOf(backward);
  limitLink(rate);
  rate *= (await timeOf(send)) / backwardMs;
  limitLink(rate);
  all.push({
    KiB: gradients.byteLength / 1024,
    batch: batchSize,
    'Mbit/s': rate / 1e6,
    backwardMs,
    sendMs: await timeOf(send),
    aloneMs: await step(alone),
    oneBucketMs: await step(oneBucket),
    fitMs: await step(overlapped),
  });
}
if (!isDeepStrictEqual(saveState({ model: oneBucket }), saveState({ model: overlapped })))
  throw new Error('The size of the buckets has changed the weights.');
const names = Object.keys(all[0]) as (keyof Times)[];
const medians = names.map((name) => [name, median(all.map((times) => times[name]))]);
if (comm.rank === 0) console.log(JSON.stringify(Object.fromEntries(medians)));
await comm.close();
