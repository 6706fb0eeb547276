// WebGPU without Tutti, for the checks to compare with.
export const requestGpu = async () => (await navigator.gpu.requestAdapter()).requestDevice();

/** `usages` are names of `GPUBufferUsage`. */
export function createBuffer(gpu, size, usages = ['COPY_SRC', 'COPY_DST', 'STORAGE'], more = {}) {
  return gpu.createBuffer({ size, usage: usages.reduce((all, name) => all | GPUBufferUsage[name], 0), ...more });
}

export async function bytesIn(gpu, buffer) {
  const staging = createBuffer(gpu, buffer.size, ['MAP_READ', 'COPY_DST']);
  const encoder = gpu.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, buffer.size);
  gpu.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  return new Uint8Array(staging.getMappedRange());
}

/** Queues a shader that runs `statement` on `x[i]`, for every u32 of a binding. */
export function queueShader(gpu, resource, statement) {
  const code = `
    @group(0) @binding(0) var<storage, read_write> x: array<u32>;
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
      let i = id.x;
      if (i < arrayLength(&x)) { ${statement}; }
    }`;
  const pipeline = gpu.createComputePipeline({ layout: 'auto', compute: { module: gpu.createShaderModule({ code }) } });
  const encoder = gpu.createCommandEncoder();
  const pass = encoder.beginComputePass();
  pass.setPipeline(pipeline);
  pass.setBindGroup(
    0,
    gpu.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries: [{ binding: 0, resource }] }),
  );
  pass.dispatchWorkgroups(Math.ceil(resource.buffer.size / 256));
  pass.end();
  gpu.queue.submit([encoder.finish()]);
}

/** Counts the buffers that are made from now on, and the bytes of those that have not been destroyed. */
export function watchBuffers(gpu) {
  const counts = { made: 0, bytes: 0, mostBytes: 0 };
  const create = gpu.createBuffer.bind(gpu);
  gpu.createBuffer = (descriptor) => {
    const buffer = create(descriptor);
    const destroy = buffer.destroy.bind(buffer);
    counts.made++;
    counts.bytes += buffer.size;
    counts.mostBytes = Math.max(counts.mostBytes, counts.bytes);
    buffer.destroy = () => {
      counts.bytes -= buffer.size;
      destroy();
    };
    return buffer;
  };
  return counts;
}
