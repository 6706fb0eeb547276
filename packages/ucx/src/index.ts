import type { Backend } from '@tutti/core/backend';
import { assemble, reasonOf, type BackendOfParts } from '@tutti/core/internal';
import { shm } from '@tutti/shm';
import { transport, tryWorker } from './link/open.js';
import { loadLibrary } from './ucp/library.js';

const parts = { sharing: shm, transport, beside: import.meta.url };

const backend: BackendOfParts = {
  name: 'ucx',
  canGrow: true,
  parts,

  probe(self) {
    try {
      tryWorker(loadLibrary(), self);
      return Promise.resolve({});
    } catch (error) {
      return Promise.resolve({ refused: reasonOf(error) });
    }
  },

  open: (group, events) => assemble(group, events, parts),
};

/** Shared memory, TCP, InfiniBand and RoCE, as UCX picks them. Nothing native is loaded until a rank tries it. */
export const ucx: Backend = backend;
