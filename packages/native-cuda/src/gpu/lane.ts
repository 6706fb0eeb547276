/**
 * The device's own stream, and the line for it. A copy from or to pageable memory may block the thread, so each goes
 * through pinned chunks. A long one then waits for chunks, and whatever was called after it must wait too.
 */
import { copyBytes } from '@tutti/core/backend';
import { Completion } from './completion.js';
import type { Gpu } from './gpu.js';
import { Stream } from './stream.js';

const CHUNK_BYTES = 2 ** 20;
const CHUNKS = 8;

/** Puts work on the stream, and returns false if it has more to put there once a chunk is free. */
type Enqueue = () => boolean | void;

export class Lane {
  readonly stream: Stream;
  private readonly chunks: Uint8Array[];
  private readonly line: { readonly enqueue: Enqueue; readonly enqueued: Completion }[] = [];
  private serving = false;
  /** The first failure of work that nobody waits for. Later work would build on it, so it fails too. */
  private broken: Error | undefined;

  constructor(private readonly gpu: Gpu) {
    const { cuda } = gpu;
    const memory = cuda.cuMemHostAlloc(CHUNKS * CHUNK_BYTES, 0);
    gpu.own(() => cuda.cuMemFreeHost(memory));
    this.chunks = Array.from({ length: CHUNKS }, (_, i) =>
      memory.bytes().subarray(i * CHUNK_BYTES, (i + 1) * CHUNK_BYTES),
    );
    this.stream = new Stream(gpu);
  }

  get isEmpty(): boolean {
    return this.line.length === 0;
  }

  /** Settles once the work is on the stream. */
  inTurn(enqueue: Enqueue): Completion {
    const enqueued = new Completion();
    this.line.push({ enqueue, enqueued });
    if (this.line.length === 1) this.serve();
    return enqueued;
  }

  post(enqueue: Enqueue): void {
    this.inTurn(enqueue).finally((error) => (this.broken ??= error));
  }

  /** Settles once the stream has done the work, and all before it. */
  run(enqueue: Enqueue = () => {}): Completion {
    const done = new Completion();
    this.inTurn(enqueue).finally((first) => this.stream.mark().finally((second) => done.settle(first ?? second)));
    return done;
  }

  write(address: number, { buffer, byteOffset, byteLength }: ArrayBufferView): Completion {
    return this.inChunks(byteLength, (chunk, at) => {
      // Unlike `subarray`, this throws if the array has been transferred since.
      copyBytes(chunk, new Uint8Array(buffer, byteOffset + at, chunk.length));
      this.gpu.cuda.cuMemcpyHtoDAsync(address + at, chunk, chunk.length, this.stream.handle);
    });
  }

  read(address: number, { buffer, byteOffset, byteLength }: ArrayBufferView): Completion {
    return this.inChunks(
      byteLength,
      (chunk, at) => this.gpu.cuda.cuMemcpyDtoHAsync(chunk, address + at, chunk.length, this.stream.handle),
      (chunk, at) => copyBytes(new Uint8Array(buffer, byteOffset + at, chunk.length), chunk),
    );
  }

  private inChunks(
    length: number,
    start: (chunk: Uint8Array, at: number) => void,
    finish?: (chunk: Uint8Array, at: number) => void,
  ): Completion {
    let next = 0;
    return this.run(() => {
      for (; next < length; next += CHUNK_BYTES) {
        const chunk = this.chunks.at(-1);
        if (chunk === undefined) return false;
        const [part, at] = [chunk.subarray(0, length - next), next];
        start(part, at);
        this.chunks.pop();
        this.stream.mark().finally((error) => {
          if (error === undefined) finish?.(part, at);
          this.chunks.push(chunk);
          this.serve();
        });
      }
      return true;
    });
  }

  private serve(): void {
    if (this.serving) return;
    this.serving = true;
    while (this.line.length > 0) {
      let error: unknown = this.broken;
      try {
        if (error === undefined && this.gpu.within(this.line[0].enqueue) === false) break;
      } catch (thrown) {
        error = thrown;
      }
      this.line.shift()!.enqueued.settle(error);
    }
    this.serving = false;
  }
}
