/** Memory for the records, strings and results of one call. No other call can start while it is in use. */
import type { Addon } from './addon.js';

/** Some bytes that both sides can reach: JavaScript at offset `at` of `view`, and C at `address`. */
export interface Block {
  readonly view: DataView;
  readonly at: number;
  readonly address: number;
}

export function allocateBlock(addon: Addon, bytes: number): Block {
  const view = new DataView(new ArrayBuffer(bytes));
  addon.measure(view);
  return { view, at: 0, address: addon.measured[0] };
}

const ARENA_BYTES = 16 * 1024;

export class Scratch {
  private readonly arena: Block;
  private readonly arenaBytes: Uint8Array;
  /** The blocks that did not fit in the arena. They are listed so that they are not collected during the call. */
  private readonly overflow: Block[] = [];
  private used = 0;

  constructor(private readonly addon: Addon) {
    this.arena = allocateBlock(addon, ARENA_BYTES);
    this.arenaBytes = new Uint8Array(this.arena.view.buffer);
  }

  reset(): void {
    if (this.used > 0) this.arenaBytes.fill(0, 0, this.used);
    this.used = 0;
    if (this.overflow.length > 0) this.overflow.length = 0;
  }

  /** Returns a block of zeros that is aligned for any C type. */
  take(bytes: number): Block {
    const at = this.used;
    if (at + bytes > ARENA_BYTES) {
      const block = allocateBlock(this.addon, bytes);
      this.overflow.push(block);
      return block;
    }
    this.used += Math.ceil(bytes / 16) * 16;
    return { view: this.arena.view, at, address: this.arena.address + at };
  }
}

export function bytesAt(view: DataView, at: number, length: number): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset + at, length);
}
