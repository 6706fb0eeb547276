/** The page's side of the WebGPU benchmark. Rank 0 has a `GPUBuffer`, and rank 1, in the same page, an array. */
import { initAll } from '@tutti/core';
import { webgpuDevice } from '@tutti/web';

export interface Request {
  readonly sizes: readonly number[];
  readonly rounds: number;
}

/** The milliseconds of one call, in each round. */
export interface Samples {
  readonly adapter: string;
  readonly work: string;
  readonly bytes: number;
  readonly tutti: number[];
  readonly byHand: number[];
}

const [MAP_READ, COPY_SRC, COPY_DST] = [0x1, 0x4, 0x8];
/** A page's clock is coarse, so a sample repeats its call for this long. */
const SAMPLE_MS = 150;

async function sample(gpu: GPUDevice, call: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  let calls = 0;
  for (; performance.now() - start < SAMPLE_MS; calls++) await call();
  await gpu.queue.onSubmittedWorkDone();
  return (performance.now() - start) / calls;
}

export default async function measure({ sizes, rounds }: Request): Promise<Samples[]> {
  const adapter = (await navigator.gpu.requestAdapter())!;
  const gpu = await adapter.requestDevice();
  const device = webgpuDevice(gpu);
  const [comm, peer] = await initAll(2);
  const all: Samples[] = [];
  for (const bytes of sizes) {
    const raw = gpu.createBuffer({ size: bytes, usage: COPY_SRC | COPY_DST });
    const staging = gpu.createBuffer({ size: bytes, usage: MAP_READ | COPY_DST });
    const buffer = device.wrap(raw, 'f32');
    const [array, peers] = [new Float32Array(bytes / 4), new Float32Array(bytes / 4)];
    const throughArray = async (use?: () => Promise<unknown>): Promise<void> => {
      const encoder = gpu.createCommandEncoder();
      encoder.copyBufferToBuffer(raw, 0, staging, 0, bytes);
      gpu.queue.submit([encoder.finish()]);
      await staging.mapAsync(MAP_READ);
      array.set(new Float32Array(staging.getMappedRange()));
      staging.unmap();
      await use?.();
      gpu.queue.writeBuffer(raw, 0, array);
    };
    const withPeer = (own: Promise<unknown>): Promise<unknown> => Promise.all([own, peer.allReduce(peers)]);
    const works = {
      'read and write': [async () => device.write(buffer, await device.readInto(buffer, array)), () => throughArray()],
      allReduce: [() => withPeer(comm.allReduce(buffer)), () => withPeer(throughArray(() => comm.allReduce(array)))],
    };
    for (const [work, [byTutti, byHand]] of Object.entries(works)) {
      const samples: Samples = { adapter: adapter.info.architecture, work, bytes, tutti: [], byHand: [] };
      for (const warmUp of [byTutti, byHand]) await sample(gpu, warmUp);
      for (let round = 0; round < rounds; round++) {
        samples.tutti.push(await sample(gpu, byTutti));
        samples.byHand.push(await sample(gpu, byHand));
      }
      all.push(samples);
    }
    for (const one of [raw, staging]) one.destroy();
  }
  await Promise.all([comm.close(), peer.close()]);
  return all;
}
