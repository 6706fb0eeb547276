/** Where a rank's part of an array lives: always in a WebAssembly memory, where the kernels reach it. */
import type { WasmHeap } from '../../backend/parts.js';
import { TuttiError } from '../../errors.js';
import type { Context } from '../../runtime/context.js';
import type { WindowPart } from '../../backend/internal.js';
import { heapOf, SCRATCH_BYTES, unlessFull, Workspace, workspaceIn } from '../../windows/workspace.js';

const PAGE_BYTES = 65_536;
const MAX_PAGES = 65_535;

export interface Storage {
  readonly exposure: WindowPart;
  readonly space: Workspace;
  /** Lends room for a copy of the whole array or for bins, if there is any. Only one batch at a time may hold it. */
  borrow(bytes: number): Uint8Array | undefined;
  giveBack(block: Uint8Array): void;
}

function inHeap(context: Context, heap: WasmHeap, bytes: number): Storage | undefined {
  const space = workspaceIn(heap);
  if (space === undefined) return undefined;
  let exposure: WindowPart | undefined;
  if (context.heap !== undefined) {
    exposure = context.heap.expose(bytes);
  } else {
    const local = unlessFull(() => heap.alloc(bytes));
    exposure = local && { local, close: () => heap.free(local) };
  }
  return (
    exposure && {
      exposure,
      space,
      borrow: (length) => unlessFull(() => heap.borrow(length)),
      giveBack: (block) => heap.giveBack(block),
    }
  );
}

/**
 * Gives the part a WebAssembly memory of its own, for when the link has no heap or the heap is full. The garbage
 * collector frees it.
 */
function inOwnMemory(bytes: number, copyBytes: number): Storage {
  const start = Math.ceil((SCRATCH_BYTES + copyBytes) / PAGE_BYTES) * PAGE_BYTES;
  const pages = Math.ceil((start + bytes) / PAGE_BYTES);
  let memory: WebAssembly.Memory;
  try {
    if (pages > MAX_PAGES) throw new RangeError('a part holds just under 4 GiB');
    memory = new WebAssembly.Memory({ initial: pages, maximum: pages });
  } catch (cause) {
    const message = `array: there is no room for this rank's ${bytes} bytes (${(cause as Error).message}). Use more ranks.`;
    throw new TuttiError('ERR_OUT_OF_MEMORY', message, { cause });
  }
  return {
    exposure: { local: new Uint8Array(memory.buffer, start, bytes), close(): void {} },
    space: new Workspace(memory, 0),
    borrow: (length) => (length > copyBytes ? undefined : new Uint8Array(memory.buffer, SCRATCH_BYTES, length)),
    giveBack(): void {},
  };
}

/**
 * Finds room for a part of `bytes`, or throws `ERR_OUT_OF_MEMORY`. `copyBytes` is the size of a copy of the whole
 * array, or 0 if none will be made.
 */
export function allocateStorage(context: Context, bytes: number, copyBytes: number): Storage {
  const heap = heapOf(context.link);
  return (heap && inHeap(context, heap, bytes)) ?? inOwnMemory(bytes, copyBytes);
}
