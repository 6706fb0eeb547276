import { platform } from '#platform';
import type { Backend } from '@tutti/core/backend';
import { openTcpLink } from './tcp/link.js';
import { openThreadLink } from './threads/link.js';

/** Reductions in WebAssembly SIMD. Threads share one heap, and processes talk over TCP. */
export const wasmCpu: Backend = {
  name: 'wasm-cpu',

  async probe({ placement }) {
    if (typeof WebAssembly === 'undefined') return { refused: 'this runtime has no WebAssembly' };
    await platform.kernels(placement !== 'processes');
    return {};
  },

  open: (group, events) => (group.network ? openTcpLink(group, group.network, events) : openThreadLink(group, events)),
};
