/**
 * The device's own stream, and the queue of work that waits to go on it. Two things would block the thread in the driver,
 * and wait here instead: a launch once the driver's queue is full, and a copy of pageable memory, which goes through
 * pinned chunks as they come free.
 */
import { copyBytes, type Extent } from '@tutti/core/backend';
import { addressOf, bytesOf } from './allocation.js';
import { Completion } from './completion.js';
import type { Range } from './copier.js';
import type { Gpu } from './gpu.js';
import { Stream, type Mark } from './stream.js';

const CHUNK_BYTES = 2 ** 20;
const CHUNKS = 8;
/** Each piece of work is up to four launches, and the driver's queue holds about a thousand. */
const MOST_ON_STREAM = 128;

/** Stands for the work that the device had been given at some moment. */
export interface Checkpoint {
  /** How many pieces of work that was. */
  readonly position: number;
  /** Settles once all of that work is on the stream. From then on, `reached` marks its end. */
  readonly recorded: Completion;
  reached?: Mark;
}

/** Puts work on the stream, and returns false if it has more to put there once a chunk is free. */
type Enqueue = () => boolean | void;

export class DeviceQueue {
  readonly stream: Stream;
  private readonly chunks: Uint8Array[];
  /** How many pieces of work the queue has been given. */
  position = 0;
  private readonly waiting: { readonly enqueue: Enqueue; readonly enqueued: (mark: Mark, error: unknown) => void }[] =
    [];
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

  /** Queues work that nobody waits for. */
  post(enqueue: Enqueue): void {
    this.inTurn(enqueue, (_, error) => {
      this.broken ??= error as Error | undefined;
    });
  }

  /** Settles once the stream has done the work, and all before it. */
  run(enqueue: Enqueue = () => {}): Completion {
    const done = new Completion();
    this.inTurn(enqueue, (mark, first) => mark.finally((second) => done.settle(first ?? second)));
    return done;
  }

  /** Blocks until the device has done all its work. Returns false if that is impossible, as the caller is part of the work. */
  drain(): boolean {
    const { gpu, stream } = this;
    for (;;) {
      const isAllOnStream = this.waiting.length === 0;
      gpu.within(() => gpu.cuda.cuStreamSynchronize(stream.handle));
      if (this.serving) return isAllOnStream;
      stream.poll();
      if (isAllOnStream) return true;
    }
  }

  checkpoint(): Checkpoint {
    const point: Checkpoint = { position: this.position, recorded: new Completion() };
    this.inTurn(
      () => {},
      (mark, error) => {
        point.reached = mark;
        point.recorded.settle(error);
      },
    );
    return point;
  }

  copy(pairs: readonly (readonly [Extent, Extent])[]): Completion {
    const ranges = pairs.map(([from, to]): Range => [addressOf(from), addressOf(to), bytesOf(from)]);
    return this.run(() => this.gpu.copier.copy(this.stream, ranges));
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

  private inTurn(enqueue: Enqueue, enqueued: (mark: Mark, error: unknown) => void): void {
    this.position++;
    this.waiting.push({ enqueue, enqueued });
    if (this.waiting.length === 1) this.serve();
  }

  private readonly serve = (): void => {
    if (this.serving) return;
    this.serving = true;
    while (this.waiting.length > 0 && this.stream.depth < MOST_ON_STREAM) {
      let error: unknown = this.broken;
      try {
        if (error === undefined && this.gpu.within(this.waiting[0].enqueue) === false) break;
      } catch (thrown) {
        error = thrown;
      }
      const mark = this.stream.mark();
      mark.finally(this.serve);
      this.waiting.shift()!.enqueued(mark, error);
    }
    this.serving = false;
  };
}
