import { platform } from '#platform';
import type { Backend } from '@tutti/core/backend';
import { assemble, type BackendOfParts } from '@tutti/core/internal';
import { heapPart } from './heap-part.js';
import { tcp } from './tcp/link.js';

const parts = { heap: heapPart, transport: tcp };

const backend: BackendOfParts = {
  name: 'wasm-cpu',
  canGrow: true,
  parts,

  async probe({ placement }) {
    if (typeof WebAssembly === 'undefined') return { refused: 'this runtime has no WebAssembly' };
    // Among processes, which kernels are needed is known only once they have tried to share a heap.
    if (placement !== 'processes') await platform.kernels(placement === 'thread' || 'SharedArrayBuffer' in globalThis);
    return {};
  },

  open: (group, events) => assemble(group, events, parts),
};

/** Reductions in WebAssembly SIMD. Threads share one heap, as a host's processes do with `@tutti/shm`. The rest talk over TCP. */
export const wasmCpu: Backend = backend;
