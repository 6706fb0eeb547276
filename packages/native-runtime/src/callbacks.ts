/**
 * JavaScript never runs inside the library. The glue queues each callback with a copy of its arguments, and it runs
 * here once the call that caused it has returned, or from the event loop if another thread made it.
 *
 * An entry of the queue starts with its length and its registration's id. For each argument it then has a word, and the
 * offset and length of the bytes that were copied.
 */
import type { Addon } from './addon.js';
import { Decoder } from './decoder.js';
import type { Resource } from './handle.js';
import { compactAddress } from './numbers.js';
import type { CallbackSignature, Table } from './table.js';

const HEAD_BYTES = 8;
const ARGUMENT_BYTES = 16;

const registered = new Map<number, Registration>();
/** The entries that have been taken from the addons, with the offset of the next one to run. */
const batches: { readonly view: DataView; at: number }[] = [];
/** Each addon has a queue of its own for this thread. */
const queueIds = new WeakMap<Addon, number>();
let lastId = 0;
let running = false;

function queueIdOf(addon: Addon): number {
  let id = queueIds.get(addon);
  if (id === undefined) {
    id = addon.listen(() => runQueued(addon));
    queueIds.set(addon, id);
  }
  return id;
}

/** A function that has been given to the library as a callback. */
export class Registration {
  /** What the library hands back as the callback's context: the id of this thread's queue, and the registration's id. */
  readonly token: number;
  private readonly id: number;
  private owner: Resource | undefined;

  constructor(
    private readonly library: { readonly addon: Addon; readonly table: Table },
    readonly signature: CallbackSignature,
    private readonly callback: (...values: unknown[]) => void,
  ) {
    lastId = (lastId + 1) >>> 0;
    this.id = lastId;
    this.token = queueIdOf(library.addon) * 2 ** 32 + this.id;
  }

  /** Lets the callback run until `owner` is released. One that runs only once is also dropped when it has run. */
  activate(owner: Resource | undefined): void {
    registered.set(this.id, this);
    this.owner = owner;
    owner?.cleanups.push(() => registered.delete(this.id));
  }

  run(view: DataView, entry: number): void {
    const { signature, library, owner, callback } = this;
    if (signature.once) registered.delete(this.id);
    const decoder = new Decoder(library, owner === undefined ? [] : [owner], true);
    const values = signature.params.map(({ shape }, i) => {
      const at = entry + HEAD_BYTES + i * ARGUMENT_BYTES;
      const offset = view.getUint32(at + 8, true);
      if (shape.kind === 'pointer') return offset === 0 ? null : decoder.read(shape.to, view, entry + offset, {});
      if (shape.kind !== 'buffer') return decoder.read(shape, view, at, {});
      if (offset !== 0) return new Uint8Array(view.buffer, entry + offset, view.getUint32(at + 12, true));
      const address = compactAddress(view.getBigUint64(at, true));
      return decoder.follow({ kind: 'handle', name: shape.kept!, fresh: true }, address, {});
    });
    callback(...values);
  }
}

/** Runs the queued callbacks in order. What one throws is an uncaught exception, as from a timer. */
export function runQueued(addon: Addon): void {
  if (addon.queued[0] !== 0) batches.push({ view: new DataView(addon.takeQueued()), at: 0 });
  if (running) return;
  running = true;
  while (batches.length > 0) {
    for (const batch = batches[0]; batch.at < batch.view.byteLength; batch.at += batch.view.getUint32(batch.at, true)) {
      try {
        registered.get(batch.view.getUint32(batch.at + 4, true))?.run(batch.view, batch.at);
      } catch (thrown) {
        queueMicrotask(() => {
          throw thrown;
        });
      }
    }
    batches.shift();
  }
  running = false;
}
