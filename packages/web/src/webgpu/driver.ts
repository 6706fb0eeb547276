/**
 * Copies between `GPUBuffer`s and the host. Each call puts all its commands on the queue before it returns, so the queue
 * keeps them in order with each other and with the program's own.
 *
 * There is no `reduce`. WGSL has no f64, may flush subnormals and need not keep a NaN, so it cannot give the CPU's bits.
 * The data is on the host anyway while it travels, and reducing it there saves an upload and a read-back.
 */
import { TuttiError, type DeviceDriver, type DType, type Extent, type TypedArray } from '@tutti/core';
import { allEnded, bytesOf, checkDType, invalid } from '@tutti/core/internal';
import { ErrorWatch } from './errors.js';
import { StagingPool } from './staging.js';
import { USAGE } from './usage.js';

/** WebGPU copies between buffers only in aligned words of this many bytes. */
const WORD_BYTES = 4;
const LONGEST_READ_BYTES = 4 * 2 ** 20;
/** WebGPU keeps a copy of what is written until the GPU has taken it, so a write waits for the GPU after this much. */
const MOST_UNFINISHED_BYTES = 16 * 2 ** 20;
/** `GPUMapMode.READ`, and `COPY_SRC | COPY_DST` of `GPUTextureUsage`. */
const [MAP_TO_READ, COPIED_TEXTURE] = [0x1, 0x3];

export interface Memory {
  readonly buffer: GPUBuffer;
  /** Present if the driver made the buffer. It rejects if WebGPU turns out to have had no room. */
  readonly allocated?: Promise<void>;
}

const wordStart = (offset: number): number => offset - (offset % WORD_BYTES);

/** The bounds of the whole words that hold these bytes. */
export function wordsAround(offset: number, bytes: number): [begin: number, end: number] {
  return [wordStart(offset), wordStart(offset + bytes + WORD_BYTES - 1)];
}

const nameOf = ({ label }: GPUBuffer): string => (label === '' ? 'a GPUBuffer' : `the GPUBuffer '${label}'`);

export class WebGpuDriver implements DeviceDriver<Memory> {
  private readonly errors: ErrorWatch;
  private readonly staging: StagingPool;
  private readonly addresses = new WeakMap<GPUBuffer, number>();
  private nextAddress = 0;
  private unfinishedBytes = 0;
  private byteTexture: GPUTexture | undefined;

  constructor(private readonly gpu: GPUDevice) {
    this.errors = new ErrorWatch(gpu);
    this.staging = new StagingPool(gpu);
  }

  supports(): boolean {
    return true;
  }

  alloc(dtype: DType, length: number): Memory {
    const where = 'device.alloc';
    const { maxBufferSize } = this.gpu.limits;
    const [, size] = wordsAround(0, length * checkDType(where, dtype).bytes);
    this.errors.checkAlive();
    if (size > maxBufferSize) {
      const message =
        `${where}: ${length} ${dtype} take ${size} bytes, but this GPUDevice's \`maxBufferSize\` is ${maxBufferSize}. ` +
        'Ask for more in the `requiredLimits` of requestDevice, or use several buffers.';
      throw new TuttiError('ERR_OUT_OF_MEMORY', message);
    }
    let buffer!: GPUBuffer;
    const allocated = this.errors.accepted(`allocate ${size} bytes`, () => {
      buffer = this.gpu.createBuffer({ size, usage: USAGE.STORAGE | USAGE.COPY_SRC | USAGE.COPY_DST });
    });
    // Each use of the buffer reports the failure.
    allocated.catch(() => {});
    return { buffer, allocated };
  }

  /** The memory of a buffer that stays the program's. */
  borrow(where: string, buffer: GPUBuffer): Memory {
    if ((buffer.usage & (USAGE.COPY_SRC | USAGE.COPY_DST)) !== 0) return { buffer };
    throw invalid(`${where}: ${nameOf(buffer)} cannot be copied. Create it with the usages COPY_SRC and COPY_DST.`);
  }

  free({ buffer, allocated }: Memory): void {
    if (allocated !== undefined) buffer.destroy();
  }

  /** WebGPU has no addresses. These are made up, so that two wrappings of one buffer are seen to overlap. */
  addressOf({ buffer }: Memory): number {
    if (!this.addresses.has(buffer)) {
      this.addresses.set(buffer, this.nextAddress);
      this.nextAddress += buffer.size;
    }
    return this.addresses.get(buffer)!;
  }

  async read({ memory, offset }: Extent<Memory>, into: TypedArray): Promise<void> {
    this.checkUsable(memory.buffer, 'read', 'COPY_SRC');
    const bytes = bytesOf(into);
    const begin = offset * into.BYTES_PER_ELEMENT;
    const parts = [memory.allocated ?? Promise.resolve()];
    for (let at = 0; at < bytes.length; at += LONGEST_READ_BYTES)
      parts.push(this.readPart(memory.buffer, begin + at, bytes.subarray(at, at + LONGEST_READ_BYTES)));
    await allEnded(parts);
  }

  async write({ memory, offset }: Extent<Memory>, array: TypedArray): Promise<void> {
    const { buffer } = memory;
    this.checkUsable(buffer, 'write', 'COPY_DST');
    const { resizable, growable } = array.buffer as { resizable?: boolean; growable?: boolean };
    // WebGPU refuses memory that can change its length.
    const bytes = resizable === true || growable === true ? bytesOf(array).slice() : bytesOf(array);
    const begin = offset * array.BYTES_PER_ELEMENT;
    const head = Math.min(bytes.length, wordsAround(begin, 0)[1] - begin);
    const tail = head + wordStart(bytes.length - head);
    const written = this.errors.accepted(`write ${nameOf(buffer)}`, () => {
      if (head > 0) this.writeWithinWord(buffer, begin, bytes.subarray(0, head));
      if (tail > head) this.gpu.queue.writeBuffer(buffer, begin + head, bytes, head, tail - head);
      if (bytes.length > tail) this.writeWithinWord(buffer, begin + tail, bytes.subarray(tail));
    });
    const steps = [memory.allocated ?? Promise.resolve(), written];
    this.unfinishedBytes += bytes.length;
    if (this.unfinishedBytes >= MOST_UNFINISHED_BYTES) steps.push(this.synchronize());
    await allEnded(steps);
  }

  async synchronize(): Promise<void> {
    this.unfinishedBytes = 0;
    await this.gpu.queue.onSubmittedWorkDone().catch((cause: unknown) => Promise.reject(this.errors.lostError(cause)));
    this.errors.checkAlive();
  }

  /** Only WebGPU's own validation can tell that a buffer is destroyed, or is another device's. */
  private checkUsable(buffer: GPUBuffer, action: 'read' | 'write', usage: 'COPY_SRC' | 'COPY_DST'): void {
    const refusal = `Tutti cannot ${action} ${nameOf(buffer)}`;
    this.errors.checkAlive();
    if ((buffer.usage & USAGE[usage]) === 0) throw invalid(`${refusal}: it was created without the usage ${usage}.`);
    if (buffer.mapState !== 'unmapped') throw invalid(`${refusal} while it is mapped. Call its unmap() first.`);
  }

  private submit(encode: (encoder: GPUCommandEncoder) => void): void {
    const encoder = this.gpu.createCommandEncoder();
    encode(encoder);
    this.gpu.queue.submit([encoder.finish()]);
  }

  private async readPart(buffer: GPUBuffer, offset: number, into: Uint8Array): Promise<void> {
    const [begin, end] = wordsAround(offset, into.length);
    let staging!: GPUBuffer;
    let mapped!: Promise<void>;
    const copied = this.errors.accepted(`read ${nameOf(buffer)}`, () => {
      staging = this.staging.take(end - begin);
      this.submit((encoder) => encoder.copyBufferToBuffer(buffer, begin, staging, 0, end - begin));
      mapped = staging.mapAsync(MAP_TO_READ, 0, end - begin);
    });
    try {
      // Nothing else can unmap a staging buffer, so a valid one fails to map only when the device has gone.
      await allEnded([copied, mapped.catch((cause: unknown) => Promise.reject(this.errors.lostError(cause)))]);
      this.errors.checkAlive();
      into.set(new Uint8Array(staging.getMappedRange(0, end - begin), offset - begin, into.length));
    } catch (thrown) {
      staging.destroy();
      throw thrown;
    }
    staging.unmap();
    this.staging.giveBack(staging);
  }

  /**
   * Writes part of a word, and leaves the rest of it alone. A copy from a texture of one-byte texels is the only command
   * that can. Reading the word back to merge it would lose what the queue writes to it in the meantime.
   */
  private writeWithinWord(buffer: GPUBuffer, offset: number, bytes: Uint8Array): void {
    const { gpu } = this;
    this.byteTexture ??= gpu.createTexture({ size: [WORD_BYTES], format: 'r8uint', usage: COPIED_TEXTURE });
    const texels = { texture: this.byteTexture };
    gpu.queue.writeTexture(texels, bytes, {}, [bytes.length]);
    this.submit((encoder) => encoder.copyTextureToBuffer(texels, { buffer, offset }, [bytes.length]));
  }
}
