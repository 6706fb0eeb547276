/** The addon's functions that are not UCX's. */
import { addon, type Addon } from '../generated/runtime/addon.js';

interface Native extends Addon {
  block(descriptor: number, ms: number): void;
  startWatcher(descriptor: number, readable: () => void): number;
  armWatcher(watcher: number): void;
  stopWatcher(watcher: number): void;
}

export const native = (): Native => addon() as Native;
