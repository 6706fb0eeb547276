// A small model with default settings. The backward pass stops before each layer until the buckets so far have arrived.
import * as tf from '@tensorflow/tfjs';
import { distribute } from '@tutti/tfjs';

export default async function (comm) {
  tf.env().set('PROD', true);
  const [buckets, arrived] = [[], []];
  function gradFunc(dy) {
    for (const handle of buckets) handle.waitSync();
    arrived.push(buckets.length);
    return dy.clone();
  }
  class Tap extends tf.layers.Layer {
    static className = 'Tap';
    call = (inputs) => tf.customGrad((x) => ({ value: x.clone(), gradFunc }))([inputs].flat()[0]);
  }
  const layers = [0, 1, 2].flatMap(() => [tf.layers.dense({ inputShape: [64], units: 64 }), new Tap({})]);
  const model = tf.sequential({ layers });
  model.compile({ optimizer: 'sgd', loss: 'meanSquaredError' });
  await distribute(comm, model);

  const allReduce = comm.allReduce.bind(comm);
  comm.allReduce = (...args) => buckets[buckets.push(allReduce(...args)) - 1];
  const xs = tf.randomNormal([2, 64]);
  await model.fit(xs, xs);
  const { algorithm } = comm.explain('allReduce', { dtype: 'f32', count: 2 ** 20 });
  return { sharesHeap: algorithm === 'shared-heap', counts: [...arrived, buckets.length] };
}
