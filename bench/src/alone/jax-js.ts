/** An allReduce of a jax-js array through the manual's `tensorDevice`, beside downloading and uploading it by hand. */
import { Array as JaxArray, numpy as np } from '@jax-js/jax';
import { tensorDevice, type Communicator } from '@tutti/core';
import { median, rounded } from '../running.js';
import { timeOf } from './timing.js';

const ROUNDS = 5;

const device = tensorDevice<JaxArray>({
  name: 'jax-js',
  supports: (dtype, op = 'sum') => dtype === 'f32' && op === 'sum',
  inspect: (value) => (value instanceof JaxArray ? { dtype: 'f32', shape: value.shape } : undefined),
  upload: (array) => np.array(array),
  download: (x) => x.ref.data() as Promise<Float32Array>,
  downloadCopies: true,
  zeros: (_, length) => np.zeros([length]),
  clone: (x) => x.ref.reshape([x.size]),
  slice: (x, begin, length) => x.ref.slice([begin, begin + length]),
  concat: (xs) => np.concatenate(xs.map((x) => x.ref)),
  combine: (_, left, right) => np.add(left.ref, right.ref),
  dispose: (x) => x.dispose(),
});

const read = (x: JaxArray): Promise<Float32Array<ArrayBuffer>> => x.data() as Promise<Float32Array<ArrayBuffer>>;

async function byDevice(comm: Communicator, x: JaxArray, reproducible: boolean): Promise<JaxArray> {
  const buffer = await comm.allReduce(device.import(x), { reproducible });
  const sum = device.export(buffer);
  buffer.dispose();
  return sum;
}

export default async function jaxJs(comm: Communicator): Promise<object[]> {
  const rows: object[] = [];
  for (const floats of [2 ** 16, 2 ** 20, 2 ** 23]) {
    const x = np.array(new Float32Array(floats).map((_, i) => (i % 1000) + comm.rank));
    const variants = [
      async () => np.array(await comm.allReduce(await read(x.ref))),
      () => byDevice(comm, x, false),
      () => byDevice(comm, x, true),
    ];
    const times: number[][] = variants.map(() => []);
    for (let round = 0; round < ROUNDS; round++) {
      for (const [i, variant] of variants.entries())
        // The library is lazy, so a result counts only once it has been computed.
        times[i].push(await timeOf(comm, 3, async () => (await (await variant()).blockUntilReady()).dispose()));
    }
    const expected = await read(await variants[0]());
    for (const variant of variants)
      if ((await read(await variant())).some((value, i) => value !== expected[i])) throw new Error('The sums differ.');
    x.dispose();
    const [hand, plain, reproducible] = times.map(median);
    const ratios = {
      'tensorDevice / by hand': rounded(plain / hand),
      'reproducible / by hand': rounded(reproducible / hand),
    };
    rows.push({ floats, 'by hand, ms': rounded(hand), ...ratios });
  }
  return rows;
}
