/**
 * Device memory. A block that is given back can be taken again at once, because its next use is ordered after the work
 * that the device then had. Only freeing it must wait for the GPU, so a block stays spare until that moment.
 */
import { TuttiError } from '@tutti/core';
import { StatusError } from '@tutti/native-runtime';
import { CUDA_ERROR_OUT_OF_MEMORY } from '../generated/cuda/index.js';
import type { Completion } from './completion.js';
import type { Gpu } from './gpu.js';
import { awaitNcclIdle, whenNcclIdle } from './idle.js';

export interface Block {
  readonly address: number;
  readonly bytes: number;
  /** The position in the device's queue of the last work that may use it. */
  lastUse: number;
  /** Present while other processes have it mapped. It asks them to unmap it, which must come before `free`. */
  recall?: () => Completion;
  free(): void;
}

const MOST_SPARE_BYTES = 256 * 2 ** 20;

/** There are eight sizes to each power of two, so that at most an eighth of a block is wasted. */
function sizeFor(bytes: number): number {
  const step = Math.min(2 ** 21, Math.max(512, 2 ** (Math.floor(Math.log2(bytes)) - 3)));
  return Math.max(1, Math.ceil(bytes / step)) * step;
}

export class Pool {
  private readonly spare = new Map<number, Block[]>();
  private spareBytes = 0;
  private isTrimming = false;

  constructor(private readonly gpu: Gpu) {}

  take(wanted: number): Block {
    const bytes = sizeFor(wanted);
    const block = this.takeSpare(bytes) ?? this.allocate(bytes);
    if (block !== undefined) return block;
    // Blocking the thread is better than running out.
    const { queue, facts } = this.gpu;
    const { position } = queue;
    const mayFree = this.spareBytes > 0 && queue.drain() && awaitNcclIdle();
    if (mayFree) this.freeSpare(0, position);
    const retried = mayFree ? this.allocate(bytes) : undefined;
    if (retried !== undefined) return retried;
    const remedy =
      this.spareBytes === 0
        ? 'Dispose buffers.'
        : `${this.spareBytes} disposed bytes cannot be freed while the GPU is at work. Await the pending calls first.`;
    const message = `GPU ${facts.ordinal}, ${facts.name}, has no ${wanted} bytes left. ${remedy}`;
    throw new TuttiError('ERR_OUT_OF_MEMORY', message);
  }

  give(block: Block, lastUse = this.gpu.queue.position): void {
    block.lastUse = lastUse;
    this.spareBytes += block.bytes;
    const others = this.spare.get(block.bytes);
    if (others === undefined) this.spare.set(block.bytes, [block]);
    else others.push(block);
    this.trim();
  }

  private takeSpare(bytes: number): Block | undefined {
    const block = this.spare.get(bytes)?.pop();
    if (block !== undefined) this.spareBytes -= bytes;
    return block;
  }

  /** Frees what is spare beyond the limit, at the next moment when that waits for no peer. */
  private trim(): void {
    if (this.isTrimming || this.spareBytes <= MOST_SPARE_BYTES) return;
    const { gpu } = this;
    const { position } = gpu.queue;
    const free = (): void => {
      this.freeSpare(MOST_SPARE_BYTES, position);
      this.isTrimming = false;
      this.trim();
      gpu.release();
    };
    this.isTrimming = true;
    gpu.retain();
    gpu.queue.run().finally(() => whenNcclIdle(free));
  }

  /** Frees spare blocks, the largest first, until `keptBytes` are left. The device has finished its work up to `position`. */
  private freeSpare(keptBytes: number, position: number): void {
    for (const [bytes, blocks] of [...this.spare].sort(([a], [b]) => b - a)) {
      const kept: Block[] = [];
      for (const block of blocks) {
        if (this.spareBytes <= keptBytes || block.lastUse > position) {
          kept.push(block);
          continue;
        }
        this.spareBytes -= bytes;
        this.free(block);
      }
      if (kept.length > 0) this.spare.set(bytes, kept);
      else this.spare.delete(bytes);
    }
  }

  private free(block: Block): void {
    if (block.recall === undefined) return block.free();
    const { gpu } = this;
    gpu.retain();
    block.recall().finally(() =>
      whenNcclIdle(() => {
        block.free();
        gpu.release();
      }),
    );
  }

  private allocate(bytes: number): Block | undefined {
    const { gpu } = this;
    if (bytes > Number.MAX_SAFE_INTEGER) return undefined;
    try {
      const address = gpu.within(() => gpu.cuda.cuMemAlloc(bytes));
      return { address: Number(address), bytes, lastUse: 0, free: gpu.own(() => gpu.cuda.cuMemFree(address)) };
    } catch (thrown) {
      if (thrown instanceof StatusError && thrown.status === CUDA_ERROR_OUT_OF_MEMORY) return undefined;
      throw thrown;
    }
  }
}
