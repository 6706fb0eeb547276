/** The staging buffers through which a `GPUBuffer` is read. They are reused, as making one costs more than a copy. */
import { USAGE } from './usage.js';

const SMALLEST_BYTES = 256;
/** The idle buffers take at most this much. That covers the segments which a collective has in flight. */
const MOST_IDLE_BYTES = 32 * 2 ** 20;
const MOST_IDLE_BUFFERS = 256;

export class StagingPool {
  /** The longest idle comes first. */
  private readonly idle: GPUBuffer[] = [];
  private idleBytes = 0;

  constructor(private readonly gpu: GPUDevice) {}

  take(bytes: number): GPUBuffer {
    const size = Math.max(SMALLEST_BYTES, 2 ** Math.ceil(Math.log2(bytes)));
    const index = this.idle.findLastIndex((buffer) => buffer.size === size);
    if (index >= 0) return this.remove(index);
    return this.gpu.createBuffer({ label: 'Tutti staging', size, usage: USAGE.MAP_READ | USAGE.COPY_DST });
  }

  giveBack(buffer: GPUBuffer): void {
    this.idle.push(buffer);
    this.idleBytes += buffer.size;
    while (this.idleBytes > MOST_IDLE_BYTES || this.idle.length > MOST_IDLE_BUFFERS) this.remove(0).destroy();
  }

  private remove(index: number): GPUBuffer {
    const [buffer] = this.idle.splice(index, 1);
    this.idleBytes -= buffer.size;
    return buffer;
  }
}
