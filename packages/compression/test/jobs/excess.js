// What each setting sends beyond the dense call, in bytes of data.
import { allReduceCompressed, powerSgd, randomK, topK } from '@tutti/compression';
import { MAKERS } from '../world.js';
import { checkTransport } from '../../../../tools/conformance/jobs/transport.js';

async function bytesSent(comm, call) {
  const before = comm.stats().bytesSent;
  await call();
  return comm.stats().bytesSent - before;
}

export default async function (comm) {
  const { size } = checkTransport(comm);
  const makers = [
    ...Object.values(MAKERS),
    ...[0.9 / size, 1 / size, 1.1 / size, 1].map((ratio) => () => topK({ ratio })),
    ...[0.3, 0.6, 1].map((ratio) => () => randomK({ ratio })),
    ...[9, 25, 200].map((rank) => (shape) => powerSgd({ rank, shape })),
  ];
  const shapes = [[1], [3, 3], [10, 11], [30, 31], [60, 71], [110, 111]];
  const excess = {};
  for (const dtype of ['f32', 'bf16']) {
    for (const shape of shapes) {
      const data = comm.alloc(dtype, shape[0] * (shape[1] ?? 1));
      const dense = await bytesSent(comm, () => comm.allReduce(data));
      for (const compressor of makers.map((make) => make(shape))) {
        const sent = await bytesSent(comm, () => allReduceCompressed(comm, data, { compressor, residual: null }));
        excess[`${compressor.name} of ${dtype} x ${data.length}`] = sent - dense;
      }
    }
  }
  return excess;
}
