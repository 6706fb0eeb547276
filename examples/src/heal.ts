/**
 * MNIST by `model.fit`, on processes that are killed and replaced. It ends with the bits of an undisturbed run.
 * tutti run -n 3 --mode processes --max-restarts 2 examples/dist/heal.js
 * With --checkpoint FOLDER, you may kill all of it too. Run it again, and it goes on from the last epoch that it saved.
 */
import { isDeepStrictEqual, parseArgs } from 'node:util';
import * as tf from '@tensorflow/tfjs';
import '@tensorflow/tfjs-backend-wasm';
import { checkpointAt } from '@tutti/checkpoint';
import { elastic, type Communicator } from '@tutti/core';
import { distribute, restoreState, saveState } from '@tutti/tfjs';
import { CLASSES, loadDigits, PIXELS, pixelsOf, shuffled, type Digit } from './mnist/digits.js';

const { values: flags } = parseArgs({ options: { 'no-kills': { type: 'boolean' }, checkpoint: { type: 'string' } } });
const EPOCHS = 3;
/** These stand in for machines that fail. With --no-kills, that is left to you. */
const KILLS = flags['no-kills']
  ? []
  : [
      { rank: 0, epoch: 1, batch: 10 },
      { rank: 1, epoch: 2, batch: 25 },
    ];

// In a container this is process 1, which ignores a signal that it has no handler for. A deleted pod must end, and as a failure.
if (process.pid === 1) process.on('SIGTERM', () => process.exit(143));

await tf.setBackend('wasm');
const { training, heldOut } = loadDigits();

function makeModel(): tf.LayersModel {
  const seeded = (seed: number): object => ({ kernelInitializer: tf.initializers.glorotNormal({ seed }) });
  const model = tf.sequential();
  model.add(tf.layers.dense({ inputShape: [PIXELS], units: 32, activation: 'relu', ...seeded(1) }));
  model.add(tf.layers.dense({ units: CLASSES, activation: 'softmax', ...seeded(2) }));
  model.compile({ optimizer: tf.train.adam(0.01), loss: 'categoricalCrossentropy', metrics: ['accuracy'] });
  return model;
}

function tensorsOf(digits: readonly Digit[]): [tf.Tensor, tf.Tensor] {
  const labels = digits.map(({ label }) => label);
  return tf.tidy(() => [tf.tensor(pixelsOf(digits), [digits.length, PIXELS]), tf.oneHot(labels, CLASSES).toFloat()]);
}

/** The epoch seeds the order. A rank's number may change when the job heals, so its share is chosen here. */
async function trainEpoch(
  comm: Communicator,
  model: tf.LayersModel,
  epoch: number,
  callbacks?: tf.CustomCallbackArgs,
): Promise<void> {
  const data = tensorsOf(shuffled(training, epoch + 2).filter((_, i) => i % comm.size === comm.rank));
  await model.fit(...data, { batchSize: 64, shuffle: false, callbacks }).finally(() => tf.dispose(data));
}

const model = makeModel();
let epoch = 0;

await elastic(
  {
    minRanks: 3,
    checkpoint: flags.checkpoint === undefined ? undefined : checkpointAt(flags.checkpoint, { everyMs: 0 }),
    save: () => ({ epoch, state: saveState({ model }) }),
    restore(saved) {
      epoch = saved.epoch;
      restoreState({ model }, saved.state);
    },
  },
  async (comm, commit) => {
    const restarts = await comm.allReduce(Number(process.env.TUTTI_RESTARTS ?? 0), { op: 'max' });
    const onBatchEnd = (batch: number): void => {
      if (isDeepStrictEqual({ rank: comm.rank, epoch, batch }, KILLS[restarts])) process.kill(process.pid, 'SIGKILL');
    };
    if (comm.rank === 0) console.log(`Training from epoch ${epoch}, after ${restarts} restarts`);

    await distribute(comm, model);
    while (epoch < EPOCHS) {
      await trainEpoch(comm, model, epoch, { onBatchEnd });
      epoch++;
      await commit();
    }

    const undisturbed = makeModel();
    await distribute(comm, undisturbed);
    for (let again = 0; again < EPOCHS; again++) await trainEpoch(comm, undisturbed, again);
    if (!isDeepStrictEqual(saveState({ model }), saveState({ model: undisturbed })))
      throw new Error('The healed run differs from an undisturbed one.');
    await comm.barrier(); // so every rank has compared
    if (comm.rank !== 0) return;
    const [, accuracy] = model.evaluate(...tensorsOf(heldOut), { batchSize: 500 }) as tf.Scalar[];
    console.log(`Held-out accuracy: ${(100 * accuracy.arraySync()).toFixed(1)}%`);
    console.log("On every rank, the weights and Adam's state have the same bits as an undisturbed run's");
  },
);
