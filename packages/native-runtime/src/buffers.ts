/** Host memory that JavaScript lends to the library. */
import { types } from 'node:util';
import { markAsUntransferable } from 'node:worker_threads';
import type { Addon } from './addon.js';
import { ownerOf } from './handle.js';

function getter<T>(prototype: object, name: string): (of: object) => T {
  // eslint-disable-next-line @typescript-eslint/unbound-method -- it is called with a receiver
  const get = Object.getOwnPropertyDescriptor(prototype, name)!.get as (this: object) => T;
  return (of) => get.call(of);
}

// These are the engine's own getters, which a subclass cannot replace.
const bufferOfArray = getter<ArrayBufferLike>(Object.getPrototypeOf(Uint8Array.prototype) as object, 'buffer');
const bufferOfView = getter<ArrayBufferLike>(DataView.prototype, 'buffer');
const resizable = getter<boolean>(ArrayBuffer.prototype, 'resizable');

function bufferOf(view: ArrayBufferView): ArrayBufferLike {
  return types.isDataView(view) ? bufferOfView(view) : bufferOfArray(view);
}

/** Whether the view's buffer can shrink, which would free its pages at once, whoever is using them. A shared one can only grow. */
export function canShrink(view: ArrayBufferView): boolean {
  const buffer = bufferOf(view);
  return !types.isSharedArrayBuffer(buffer) && resizable(buffer);
}

export function isDetached(view: ArrayBufferView): boolean {
  try {
    new Uint8Array(bufferOf(view), 0, 0);
    return false;
  } catch {
    return true;
  }
}

/** Bun exports V8's names too, as stubs that abort the process. */
const HAS_V8_STORES = process.versions.bun === undefined;

/** Keeps a view's memory valid until the returned function is called. */
export function hold(addon: Addon, view: ArrayBufferView): () => void {
  const buffer = bufferOf(view);
  const owner = ownerOf.get(buffer);
  const pin = HAS_V8_STORES ? addon.pin(view) : 0;
  // The returned function refers to this set, and so keeps the buffer from being collected.
  const held = new Set([buffer]);
  if (pin === 0) markAsUntransferable(buffer);
  if (owner !== undefined) owner.borrowers++;
  return () => {
    held.clear();
    if (pin !== 0) addon.unpin(pin);
    if (owner !== undefined) owner.borrowers--;
  };
}
