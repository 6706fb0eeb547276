/** A device's promises settle only in the event loop, so `waitSync` must not wait for one. */
import { Region, type Elements } from '../data/region.js';
import { TuttiError } from '../errors.js';
import type { Context } from './context.js';
import type { Handle } from './handle.js';

export function needsEventLoop({ link }: Context, elements: Elements | undefined): boolean {
  return elements instanceof Region && elements.device !== link.deviceLink?.device;
}

/** Makes `waitSync` throw for as long as `applies` says so. */
export function refuseWaitSync<T>(
  handle: Handle<T>,
  applies: () => boolean,
  why = 'this operation, or one ahead of it, waits for a device that works only in the event loop',
): Handle<T> {
  const waitSync = handle.waitSync.bind(handle);
  handle.waitSync = (): T => {
    if (handle.done || !applies()) return waitSync();
    throw new TuttiError('ERR_UNSUPPORTED', `waitSync: ${why}. The operation goes on: await its handle.`);
  };
  return handle;
}
