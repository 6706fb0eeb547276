/**
 * Registers the memory of rendezvous messages. UCX has no cache of its own without its memory hooks, and 1.16 to 1.21 then
 * crash when they drop a send whose memory they registered themselves.
 */
import { types } from 'node:util';
import type * as C from '../generated/ucp/index.js';

/** The heap is registered a region at a time, on first use, as RDMA pins all that is registered. */
const REGION_BYTES = 4 * 2 ** 20;
/** A region overlaps the next by the length of the longest part of a transfer, so that each lies within one. */
const OVERLAP_BYTES = 2 ** 20;

/**
 * WebAssembly freezes the buffer of a shared memory, which tells the heap from other buffers. Those come and go, and a
 * lasting registration would keep them alive.
 */
const isHeap = (buffer: ArrayBufferLike): boolean => types.isSharedArrayBuffer(buffer) && Object.isFrozen(buffer);

export class Registrations {
  private readonly regions = new Map<ArrayBufferLike, C.ucp_mem_h[]>();
  private readonly kept = new Set<C.ucp_mem_h>();
  private readonly lent = new Set<C.ucp_mem_h>();

  constructor(
    private readonly ucp: C.Ucp,
    private readonly context: C.ucp_context_h,
  ) {}

  /** The memory stays allocated until `release`, even if its buffer is transferred. */
  acquire(bytes: Uint8Array): C.ucp_mem_h {
    const { buffer, byteOffset, length } = bytes;
    if (length > OVERLAP_BYTES || !isHeap(buffer)) return this.register(bytes, this.lent);
    const regions = this.regions.get(buffer) ?? [];
    this.regions.set(buffer, regions);
    const index = Math.floor(byteOffset / REGION_BYTES);
    const start = index * REGION_BYTES;
    const regionBytes = Math.min(REGION_BYTES + OVERLAP_BYTES, buffer.byteLength - start);
    regions[index] ??= this.register(new Uint8Array(buffer, start, regionBytes), this.kept);
    return regions[index];
  }

  release(memh: C.ucp_mem_h): void {
    if (this.lent.delete(memh)) this.ucp.ucp_mem_unmap(this.context, memh);
  }

  releaseAll(): void {
    for (const memh of [...this.kept, ...this.lent]) this.ucp.ucp_mem_unmap(this.context, memh);
    this.lent.clear();
  }

  private register(bytes: Uint8Array, among: Set<C.ucp_mem_h>): C.ucp_mem_h {
    const memh = this.ucp.ucp_mem_map(this.context, { address: bytes, length: bytes.length });
    among.add(memh);
    return memh;
  }
}
