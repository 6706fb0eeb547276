/**
 * Device memory. A block that is given back can be taken again at once, because its next use is ordered after the work
 * that the device then had. Only handing it to the driver must wait for the GPU.
 */
import { TuttiError } from '@tutti/core';
import { StatusError } from '@tutti/native-runtime';
import { CUDA_ERROR_OUT_OF_MEMORY } from '../generated/cuda/index.js';
import type { Completion } from './completion.js';
import type { Gpu } from './gpu.js';
import { whenNcclIdle, isNcclIdle } from './idle.js';

export interface Block {
  readonly address: number;
  readonly bytes: number;
  /** The position in the device's queue of the last work that may use it. */
  lastUse: number;
  /** Present while other processes have it mapped. It has them unmap it, which must come before `free`. */
  recall?: () => Completion;
  free(): void;
}

const MOST_SPARE_BYTES = 256 * 2 ** 20;

/** Eight sizes to each power of two, so that at most an eighth is wasted. */
function sizeFor(bytes: number): number {
  const step = Math.min(2 ** 21, Math.max(512, 2 ** (Math.floor(Math.log2(bytes)) - 3)));
  return Math.max(1, Math.ceil(bytes / step)) * step;
}

export class Pool {
  private readonly spare = new Map<number, Block[]>();
  private spareBytes = 0;
  /** The blocks that are being handed back to the driver. */
  private readonly leaving = new Set<Block>();

  constructor(private readonly gpu: Gpu) {}

  take(wanted: number): Block {
    const bytes = sizeFor(wanted);
    const spare = this.spare.get(bytes)?.pop();
    if (spare !== undefined) return ((this.spareBytes -= bytes), spare);
    const block = this.allocate(bytes) ?? (this.freeUnused() ? this.allocate(bytes) : undefined);
    if (block !== undefined) return block;
    const { ordinal, name } = this.gpu.facts;
    throw new TuttiError('ERR_OUT_OF_MEMORY', `GPU ${ordinal}, ${name}, has no ${wanted} bytes left. Dispose buffers.`);
  }

  give(block: Block, lastUse = this.gpu.queue.position): void {
    block.lastUse = lastUse;
    if (this.spareBytes + block.bytes <= MOST_SPARE_BYTES) {
      this.spareBytes += block.bytes;
      if (this.spare.get(block.bytes)?.push(block) === undefined) this.spare.set(block.bytes, [block]);
      return;
    }
    this.retire(block);
  }

  private retire(block: Block): void {
    const { gpu } = this;
    if (block.recall !== undefined) {
      gpu.retain();
      return block.recall().finally(() => (this.retire(block), gpu.release()));
    }
    this.leaving.add(block);
    gpu.retain();
    gpu.queue.run().finally(() => whenNcclIdle(() => (this.leaving.delete(block), block.free(), gpu.release())));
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

  /** Returns whether it freed any. It blocks the thread, which is better than running out. */
  private freeUnused(): boolean {
    const { gpu } = this;
    const blocks = [...this.leaving, ...[...this.spare.values()].flat()];
    if (blocks.length === 0 || !isNcclIdle() || !gpu.queue.isEmpty) return false;
    gpu.within(() => gpu.cuda.cuStreamSynchronize(gpu.queue.stream.handle));
    this.leaving.clear();
    for (const block of blocks) {
      if (block.recall === undefined) block.free();
      else this.retire(block);
    }
    this.spare.clear();
    this.spareBytes = 0;
    return true;
  }
}
