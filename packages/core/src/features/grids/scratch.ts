/** The memory that one exchange keeps for its tables and buffers, and the kernels that run on it. */
import type { WasmHeap } from '../../backend/parts.js';
import type { Context } from '../../runtime/context.js';
import { kernelsOn } from '../../windows/kernels.js';
import { heapOf, unlessFull } from '../../windows/workspace.js';

/** The exports of `tools/kernels/cells/copies.hpp` and `exchange.hpp`. Their first argument is an address. */
export interface ExchangeKernels {
  readonly copyAll: (table: number) => void;
  readonly beginExchange: (exchange: number, spinCount: number) => number;
  readonly resumeExchange: (exchange: number, spinCount: number, stopsLending: boolean) => number;
  readonly waitsFor: (exchange: number, neighbour: number) => number;
}

const kernelsOfHeap = new WeakMap<WasmHeap, ExchangeKernels>();

export class Scratch {
  /** Absent on a user's own backend. */
  private readonly heap: WasmHeap | undefined;
  private readonly blocks = new Set<Uint8Array>();
  private readonly addressOfList = new Map<Uint32Array, number>();

  constructor(private readonly context: Context) {
    this.heap = heapOf(context.link);
  }

  get kernels(): ExchangeKernels {
    const heap = this.heap!;
    if (!kernelsOfHeap.has(heap)) kernelsOfHeap.set(heap, kernelsOn(heap.memory) as unknown as ExchangeKernels);
    return kernelsOfHeap.get(heap)!;
  }

  get buffer(): ArrayBufferLike | undefined {
    return this.heap?.memory.buffer;
  }

  /** A block in the heap if there is room, and otherwise outside it. */
  take(bytes: number): Uint8Array {
    const block = this.context.memory.borrow(bytes);
    this.blocks.add(block);
    return block;
  }

  /** Gives nothing if there is no heap, or no room in it. */
  takeInHeap(bytes: number): Uint8Array | undefined {
    const block = unlessFull(() => this.heap?.borrow(bytes));
    if (block !== undefined) this.blocks.add(block);
    return block;
  }

  /** Copies words into the heap, once for each array, and returns their address. */
  store(words: Uint32Array): number | undefined {
    if (this.addressOfList.has(words)) return this.addressOfList.get(words);
    const block = this.takeInHeap(words.byteLength);
    if (block === undefined) return undefined;
    new Uint32Array(block.buffer, block.byteOffset, words.length).set(words);
    this.addressOfList.set(words, block.byteOffset);
    return block.byteOffset;
  }

  /** Hands a block over to the caller, so that `free` does not give it back. */
  disown(block: Uint8Array): void {
    this.blocks.delete(block);
  }

  free(): void {
    for (const block of this.blocks) this.context.memory.giveBack(block);
    this.blocks.clear();
    this.addressOfList.clear();
  }
}
