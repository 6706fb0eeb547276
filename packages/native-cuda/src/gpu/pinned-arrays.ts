/** `comm.alloc`: the host link's own memory, so that its collectives stay as fast, with the pages pinned for the GPU. */
import { TuttiError } from '@tutti/core';
import type { HostMemory } from '@tutti/core/backend';
import { StatusError } from '@tutti/native-runtime';
import { CU_MEMHOSTREGISTER_PORTABLE } from '../generated/cuda/index.js';
import type { Gpu } from './gpu.js';
import { awaitNcclIdle, whenNcclIdle } from './idle.js';

/** Pinning a shorter array would take longer than copying it many times. */
const SHORTEST_BYTES = 64 * 1024;
/** Pages are pinned whole, and none twice, so an array gets pages of its own. */
const PAGE_BYTES = process.arch === 'x64' ? 4096 : 65_536;

const roundUp = (bytes: number): number => Math.ceil(bytes / PAGE_BYTES) * PAGE_BYTES;

export class PinnedArrays {
  private readonly pinned = new Map<
    Uint8Array,
    { readonly whole: Uint8Array; readonly unpin: (() => void) | undefined }
  >();
  /** How many arrays have been freed, but wait to be unpinned before the host gets their memory back. */
  private unpinning = 0;
  private closed = false;

  constructor(
    private readonly gpu: Gpu,
    private readonly host: HostMemory,
  ) {}

  alloc(bytes: number): Uint8Array {
    if (bytes < SHORTEST_BYTES || this.closed) return this.fromHost(bytes);
    const whole = this.fromHost(roundUp(bytes) + PAGE_BYTES);
    const first = roundUp(whole.byteOffset) - whole.byteOffset;
    const block = whole.subarray(first, first + bytes);
    this.pinned.set(block, { whole, unpin: this.pin(whole.subarray(first, first + roundUp(bytes))) });
    return block;
  }

  free(block: Uint8Array): void {
    const { whole = block, unpin } = this.pinned.get(block) ?? {};
    this.pinned.delete(block);
    if (unpin === undefined) return this.host.free(whole);
    const end = (): void => {
      this.unpinning--;
      unpin();
      this.host.free(whole);
    };
    this.unpinning++;
    if (this.closed) whenNcclIdle(end);
    else this.gpu.queue.run().finally(() => whenNcclIdle(end));
  }

  /** Whether the view lies within pinned memory. */
  covers({ buffer, byteOffset, byteLength }: ArrayBufferView): boolean {
    for (const [block, { unpin }] of this.pinned) {
      const gap = byteOffset - block.byteOffset;
      if (gap >= 0 && gap + byteLength <= block.length && block.buffer === buffer) return unpin !== undefined;
    }
    return false;
  }

  /** The arrays stay valid. They are unpinned when the GPU is released. */
  close(): void {
    this.closed = true;
  }

  private fromHost(bytes: number): Uint8Array {
    try {
      return this.host.alloc(bytes);
    } catch (thrown) {
      const isFull = thrown instanceof TuttiError && thrown.code === 'ERR_OUT_OF_MEMORY';
      if (!isFull || this.unpinning === 0 || this.closed || !this.gpu.queue.drain() || !awaitNcclIdle()) throw thrown;
      return this.host.alloc(bytes);
    }
  }

  /** Where the system will pin no more, the array works as a plain one does. */
  private pin(pages: Uint8Array): (() => void) | undefined {
    const { gpu } = this;
    try {
      gpu.within(() => gpu.cuda.cuMemHostRegister(pages, pages.length, CU_MEMHOSTREGISTER_PORTABLE));
    } catch (thrown) {
      if (thrown instanceof StatusError) return undefined;
      throw thrown;
    }
    return gpu.own(() => gpu.cuda.cuMemHostUnregister(pages));
  }
}
