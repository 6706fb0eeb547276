// One rank's timings, in microseconds a call.
import { loadCuda } from '@tutti/native-cuda/bindings';

async function time(rounds, run) {
  await run(rounds);
  const start = performance.now();
  await run(rounds);
  return (1000 * (performance.now() - start)) / rounds;
}

/** Both are enqueued back to back and waited for once, so the GPU's time is what shows. */
async function foldBesideCopy({ device }, bytes, rounds) {
  const cuda = loadCuda(process.env.TUTTI_CUDA_LIBRARY || 'libcuda.so.1');
  const [source, destination] = [device.alloc('f32', bytes / 4), device.alloc('f32', bytes / 4)];
  await device.synchronize();
  const fold = await time(rounds, (count) =>
    Promise.all(Array.from({ length: count }, () => device.reduce('sum', source, destination))),
  );
  const [from, to, stream] = [
    device.addressOf(source),
    device.addressOf(destination),
    cuda.adopt('CUstream', device.stream),
  ];
  const gpu = cuda.cuDeviceGet(device.ordinal);
  const context = cuda.cuDevicePrimaryCtxRetain(gpu);
  const copy = await time(rounds, (count) => {
    cuda.cuCtxPushCurrent(context);
    for (let round = 0; round < count; round++) cuda.cuMemcpyDtoDAsync(to, from, bytes, stream);
    cuda.cuCtxPopCurrent();
    return device.synchronize();
  });
  cuda.cuDevicePrimaryCtxRelease(gpu);
  for (const buffer of [source, destination]) buffer.dispose();
  return { fold, copy };
}

export default async function main(comm, data) {
  const { sizes, rounds } = JSON.parse(data);
  const whole = comm.device.alloc('f32', sizes.at(-1) / 4);
  const allReduce = [];
  for (const bytes of sizes) {
    const buffer = whole.subarray(0, bytes / 4);
    allReduce.push(
      await time(rounds, async (count) => {
        for (let round = 0; round < count; round++) await comm.allReduce(buffer);
      }),
    );
  }
  const kernel = comm.rank === 0 ? await foldBesideCopy(comm, sizes.at(-1), rounds) : {};
  await comm.barrier();
  return { allReduce, ...kernel };
}
