import type { Extent } from '@tutti/core';
import { BYTES_OF } from './kernels.js';
import type { Block } from './pool.js';

/** The memory of a buffer. It outlives the buffer for as long as a call, or a peer's kernel, may still use it. */
export class Allocation {
  private holders = 1;

  /** Without a `block`, the memory is another library's. */
  constructor(
    readonly address: number,
    readonly block: Block | undefined,
    private readonly free: () => void,
  ) {}

  retain(): void {
    this.holders++;
  }

  release(): void {
    this.holders--;
    if (this.holders === 0) this.free();
  }
}

export const allocationOf = ({ memory }: Extent): Allocation => memory as Allocation;
export const addressOf = (extent: Extent): number =>
  allocationOf(extent).address + extent.offset * BYTES_OF[extent.dtype];
export const bytesOf = ({ dtype, length }: Extent): number => length * BYTES_OF[dtype];
