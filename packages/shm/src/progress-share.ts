/**
 * A progress thread's ties to the other processes of its host.
 *
 * A fence takes pages away from one mapping of the heap until the fenced thread has left them. The process's other
 * thread may need those very pages meanwhile, for another communicator, so the progress thread has a mapping of its own.
 */
import { basename } from 'node:path';
import type { MapAgain, OpenProgressShare } from '@tutti/core/internal';
import { checked, loadAddon } from './addon.js';
import { accept, type DescriptorPath } from './descriptors.js';
import { ownThread } from './threads.js';

export const mapAgain: MapAgain = (heap, second) => {
  checked('mremap', loadAddon().mapAgain(new Uint8Array(heap, 0, 1), new Uint8Array(second, 0, 1), heap.byteLength));
};

export const open: OpenProgressShare = (doorbells, heap, second, writingAt) => {
  const addon = loadAddon();
  const start = new Uint8Array(second, 0, 1);
  mapAgain(heap, second);
  const { tid, folder } = ownThread(addon);
  return {
    ids: { tid, tidInProc: Number(basename(folder)) },
    close: addon.guard(start, writingAt),
    unfence: (fence) => addon.unfence(start, fence),
    wake(localRank) {
      // The doorbell is opened anew, because the rank may close its own descriptors at any time.
      try {
        const doorbell = accept(addon, (doorbells as DescriptorPath[])[localRank], true);
        addon.ring(doorbell);
        addon.close(doorbell);
      } catch {
        // The sleeper has gone, or this process is out of descriptors. A rank that waits also wakes by its own timer.
      }
    },
  };
};
