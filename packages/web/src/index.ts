/** `@tutti/web` in a page or a worker. */
export { webgpuDevice, type GpuBufferLike, type GpuDeviceLike, type WebGpuDevice } from './webgpu/device.js';
export { gateway } from './gateway.js';
