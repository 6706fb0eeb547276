import type { Device, DeviceBuffer, DType } from '@tutti/core';

/** `comm.device` on the cuda backend. Its work runs on one stream, in call order. */
export interface CudaDevice extends Required<Device> {
  /** The GPU's number in this process. */
  readonly ordinal: number;
  /**
   * The `CUstream` of the device's work, in the GPU's primary context. A collective waits for what is on it at the call.
   * Await the device's own calls before giving it other work that depends on them.
   */
  readonly stream: bigint;
  /**
   * A buffer of memory on this GPU that another library owns. `release` is called once the buffer is disposed, or the
   * last communicator closed, and the GPU has finished with it.
   */
  wrap<D extends DType>(
    address: bigint | number,
    dtype: D,
    length: number,
    options?: { release?: () => void },
  ): DeviceBuffer<D>;
  /** The device pointer of a buffer's first element. */
  addressOf(buffer: DeviceBuffer): bigint;
}
