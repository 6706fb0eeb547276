// Keeps a device's stream busy, to show what waits for it and what does not.
import { CU_STREAM_WAIT_VALUE_EQ, loadCuda } from '@tutti/native-cuda/bindings';

/** Runs `use` with the driver's own API, in the device's context. */
export function withDriver(device, use) {
  const cuda = loadCuda(process.env.TUTTI_CUDA_LIBRARY || 'libcuda.so.1');
  const gpu = cuda.cuDeviceGet(device.ordinal);
  cuda.cuCtxPushCurrent(cuda.cuDevicePrimaryCtxRetain(gpu));
  try {
    return use(cuda, cuda.adopt('CUstream', device.stream));
  } finally {
    cuda.cuCtxPopCurrent();
    cuda.cuDevicePrimaryCtxRelease(gpu);
  }
}

export const isDouble = (comm) => comm.selection.details.gpu.includes('Test Double');

/** On an H200 these copies should take about a quarter of a second. */
const [COPIES, COPY_BYTES] = [500, 2 ** 30];

/** The double's stream stalls from `start` until `finish`. A real one gets long copies. */
export async function prepareBusy(comm) {
  const { device } = comm;
  const memory = isDouble(comm) ? comm.alloc('u32', 2 ** 14) : device.alloc('u8', 2 * COPY_BYTES);
  await device.synchronize();
  let over;
  const busy = {
    isOver: false,
    start() {
      withDriver(device, (cuda, stream) => {
        if (isDouble(comm))
          return cuda.cuStreamWaitValue32(
            stream,
            cuda.cuMemHostGetDevicePointer(memory, 0),
            1,
            CU_STREAM_WAIT_VALUE_EQ,
          );
        const from = device.addressOf(memory);
        for (let i = 0; i < COPIES; i++) cuda.cuMemcpyDtoDAsync(from + BigInt(COPY_BYTES), from, COPY_BYTES, stream);
      });
      over = device.synchronize().then(() => (busy.isOver = true));
    },
    async finish() {
      if (isDouble(comm)) memory[0] = 1;
      await over;
      if (isDouble(comm)) comm.free(memory);
      else memory.dispose();
    },
  };
  return busy;
}
