/** One rank's view of the WebAssembly memory: its allocators and its kernels. */
import { copyBytes, type FoldSpec } from '@tutti/core/backend';
import type { CarryingMemory, WasmHeap } from '@tutti/core/internal';
import { Arena } from './arena.js';
import { Kernels } from './kernels.js';
import { plainBytes } from './memory.js';
import { Owner, Pages } from './pages.js';

/** Operands outside the heap pass through this much of it, which stays in the second-level cache. */
const TILE_BYTES = 128 * 1024;

function unreachable(): never {
  throw new Error('the kernels call no import.');
}

/** Unlike `subarray`, this throws where the buffer was shrunk. */
const partOf = ({ buffer, byteOffset }: Uint8Array, offset: number, bytes: number): Uint8Array =>
  new Uint8Array(buffer, byteOffset + offset, bytes);

/** One rank's view of the WebAssembly memory, with its allocators and kernels. */
export class Heap implements CarryingMemory {
  readonly heap: WasmHeap;
  readonly buffer: ArrayBufferLike;
  readonly words: Int32Array;
  readonly pages: Pages;
  readonly kernels: Kernels;
  /** For Tutti's own structures. */
  readonly arena: Arena;
  private readonly userArena: Arena;
  private readonly scratchArena: Arena;
  private tileAt = 0;

  constructor(
    private readonly module: WebAssembly.Module,
    readonly memory: WebAssembly.Memory,
    ranks: number,
    reservedBytes?: number,
  ) {
    this.buffer = memory.buffer;
    this.words = new Int32Array(this.buffer);
    this.pages = new Pages(this.buffer, reservedBytes);
    this.arena = new Arena(this.buffer, this.pages, Owner.Tutti);
    this.userArena = new Arena(this.buffer, this.pages, Owner.User);
    this.scratchArena = new Arena(this.buffer, this.pages, Owner.Tutti, true);
    this.heap = {
      memory,
      keep: (bytes) => this.view(this.arena.take(bytes), bytes),
      alloc: (bytes) => this.alloc(bytes),
      free: (block) => this.free(block),
      borrow: (bytes) => this.view(this.scratchArena.take(bytes), bytes),
      giveBack: (block) => this.giveBack(block),
    };
    const operands = ranks + 1;
    const imports = WebAssembly.Module.imports(module).map(({ name }) => [name, unreachable] as const);
    const exports = this.instantiate(Object.fromEntries(imports));
    this.kernels = new Kernels(exports, this.buffer, this.arena.take(Kernels.tableBytes(operands)), operands);
  }

  /** An instance of the module on this memory. */
  instantiate(imports: WebAssembly.ModuleImports): WebAssembly.Exports {
    return new WebAssembly.Instance(this.module, { env: { ...imports, memory: this.memory } }).exports;
  }

  view(address: number, bytes: number): Uint8Array {
    return new Uint8Array(this.buffer, address, bytes);
  }

  alloc(bytes: number): Uint8Array {
    return this.view(this.userArena.take(bytes), bytes);
  }

  free(block: Uint8Array): void {
    this.userArena.give(block.byteOffset, block.length);
  }

  /** Returns scratch memory. It is plain memory if the heap is full, so that no call fails for want of scratch. */
  borrow(bytes: number): Uint8Array {
    const address = this.scratchArena.tryTake(bytes);
    return address === undefined ? plainBytes(bytes) : this.view(address, bytes);
  }

  giveBack(block: Uint8Array): void {
    if (block.buffer === this.buffer) this.scratchArena.give(block.byteOffset, block.length);
  }

  fold(
    { dtype, op, prefixes, ranks, scales }: FoldSpec,
    sources: readonly Uint8Array[],
    targets: readonly Uint8Array[],
  ): void {
    const { kernels } = this;
    const kernel = kernels.find(dtype, op, prefixes);
    const total = targets[0].length;
    let staged = 0;
    for (let k = 0; k < sources.length; k++) if (sources[k].buffer !== this.buffer) staged++;
    // A target shares its slot in the tile with a source that the kernel has read by the time it writes there.
    const step = Math.floor(TILE_BYTES / (prefixes ? sources.length : Math.max(staged, 1)) / 16) * 16;
    this.tileAt ||= this.arena.take(TILE_BYTES);
    const tile = this.tileAt;
    if (scales !== undefined) kernels.scales.set(scales);
    for (let offset = 0; offset < total; offset += step) {
      const bytes = Math.min(step, total - offset);
      for (let k = 0, slot = 0; k < sources.length; k++) {
        if (staged > 0 && sources[k].buffer !== this.buffer) {
          kernels.sources[k] = tile + step * (prefixes ? k : slot++);
          copyBytes(this.view(kernels.sources[k], bytes), partOf(sources[k], offset, bytes));
        } else {
          kernels.sources[k] = sources[k].byteOffset + offset;
        }
      }
      for (let k = 0; k < targets.length; k++) {
        kernels.targets[k] =
          targets[k].buffer === this.buffer ? targets[k].byteOffset + offset : tile + (prefixes ? step * k : 0);
      }
      kernels.run(kernel, sources.length, targets.length, ranks, bytes);
      for (let k = 0; k < targets.length; k++) {
        if (targets[k].buffer !== this.buffer)
          copyBytes(partOf(targets[k], offset, bytes), this.view(kernels.targets[k], bytes));
      }
    }
  }

  /**
   * The carry kernel takes the running total as one more source, and writes it to the first of two targets. An address
   * of 0 stands for an absent operand.
   */
  carry(
    { dtype, op, ranks, scales }: FoldSpec,
    from: Uint8Array | undefined,
    sources: readonly Uint8Array[],
    to: Uint8Array,
    isLast: boolean,
  ): void {
    const { kernels } = this;
    const kernel = kernels.findCarry(dtype, op);
    const [total, widening] = [sources[0].length, dtype.startsWith('f8') ? 4 : 2];
    const step = Math.floor(TILE_BYTES / (sources.length + 2 * widening) / 16) * 16;
    this.tileAt ||= this.arena.take(TILE_BYTES);
    const tile = this.tileAt;
    if (scales !== undefined) kernels.scales.set(scales);
    for (let offset = 0; offset < total; offset += step) {
      const bytes = Math.min(step, total - offset);
      // A total is kept in whole words of the narrow type.
      const wide = (block: Uint8Array): Uint8Array =>
        partOf(block, offset * widening, Math.ceil(bytes / 16) * 16 * widening);
      const target = isLast ? partOf(to, offset, bytes) : wide(to);
      const targetAt = target.buffer === this.buffer ? target.byteOffset : tile + step * (sources.length + widening);
      for (let k = 0; k < sources.length; k++)
        kernels.sources[k] = this.addressOf(partOf(sources[k], offset, bytes), tile + step * k);
      kernels.sources[sources.length] =
        from === undefined ? 0 : this.addressOf(wide(from), tile + step * sources.length);
      kernels.targets.set(isLast ? [0, targetAt] : [targetAt, 0]);
      kernels.run(kernel, sources.length, 1, ranks, bytes);
      if (target.buffer !== this.buffer) copyBytes(target, this.view(targetAt, target.length));
    }
  }

  /** Returns the address of `bytes` in the heap. Bytes outside the heap are first copied to the address `spare`. */
  private addressOf(bytes: Uint8Array, spare: number): number {
    if (bytes.buffer === this.buffer) return bytes.byteOffset;
    copyBytes(this.view(spare, bytes.length), bytes);
    return spare;
  }
}
