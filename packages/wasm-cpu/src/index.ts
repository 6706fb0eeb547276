import { platform } from '#platform';
import type { Backend, Group, Link, LinkEvents } from '@tutti/core/backend';
import { openTcpLink } from './tcp/link.js';
import { openThreadLink } from './threads/link.js';

async function open(group: Group, events: LinkEvents): Promise<Link> {
  const { network } = group;
  if (network !== undefined) {
    const link = await openTcpLink(group, network, events);
    // Workers that share no memory get their streams from message ports.
    return group.placement === 'threads' ? Object.assign(link, { details: { transport: 'message ports' } }) : link;
  }
  return openThreadLink(group, events);
}

/** Reductions in WebAssembly SIMD. Threads share one heap, and processes talk over TCP. */
export const wasmCpu: Backend = {
  name: 'wasm-cpu',

  async probe({ placement }) {
    if (typeof WebAssembly === 'undefined') return { refused: 'this runtime has no WebAssembly' };
    await platform.kernels(placement === 'thread' || (placement === 'threads' && 'SharedArrayBuffer' in globalThis));
    return {};
  },

  open,
};
