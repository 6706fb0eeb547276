/** Calls that wait for the whole GPU, made on a thread of their own so that the event loop goes on. */
import { cudaPath } from '../libraries.js';
import { native, type NativeCall } from '../native.js';
import { Completion } from './completion.js';
import type { Gpu } from './gpu.js';
import { poller } from './poller.js';

/** Wraps the calls in two that make the GPU's context current meanwhile. */
export function inContext(gpu: Gpu, ...calls: NativeCall[]): NativeCall[] {
  return [[cudaPath(), 'cuCtxPushCurrent_v2', gpu.contextAddress], ...calls, [cudaPath(), 'cuCtxPopCurrent_v2', 0n]];
}

/** Settles once all the calls have returned, whatever their results. The caller must keep their GPUs retained. */
export function inBackground(calls: readonly NativeCall[]): Completion {
  const done = new Completion();
  const haveReturned = native().callInBackground(calls);
  const watcher = {
    poll(): boolean {
      if (!haveReturned()) return false;
      poller.unwatch(watcher);
      done.settle();
      return true;
    },
  };
  poller.watch(watcher);
  return done;
}
