// Prints what the driver and NCCL say of themselves. It is a process of its own because a broken driver may hang.
import { initAll } from '@tutti/core';
import { cuda } from '@tutti/native-cuda';
import { loadCuda } from '@tutti/native-cuda/bindings';

async function facts() {
  const { refused } = await cuda.probe({ rank: 0, size: 1, localRank: 0, gpu: 0, placement: 'thread' });
  if (refused !== undefined) return { refused };
  const driver = loadCuda(process.env.TUTTI_CUDA_LIBRARY || 'libcuda.so.1');
  const names = Array.from({ length: driver.cuDeviceGetCount() }, (_, i) =>
    driver.cuDeviceGetName(driver.cuDeviceGet(i)),
  );
  // This also has the driver compile the kernels, so that no later time limit has to allow for it.
  const [comm] = await initAll(1, { backend: 'cuda' });
  const { details } = comm.selection;
  await comm.close();
  return { names, cuda: details.cuda, nccl: details.nccl };
}

console.log(`RESULT ${JSON.stringify(await facts())}`);
