/**
 * JavaScript never runs inside the library. The glue queues each callback with a copy of its arguments, and it runs
 * here once the call that caused it has returned, or from the event loop if another thread made it.
 *
 * An entry is its length, its slot, and for each argument a word and the offset and length of what was copied.
 */
import { addon } from './addon.js';
import { Decoder } from './decoder.js';
import type { Resource } from './handle.js';
import { compact } from './numbers.js';
import type { CallbackSignature, Table } from './table.js';

const HEAD_BYTES = 8;
const ARGUMENT_BYTES = 16;

const registered = new Map<number, Registration>();
const batches: { readonly view: DataView; at: number }[] = [];
let queue: number | undefined;
let lastSlot = 0;

export class Registration {
  /** What the library hands back as the callback's context: this thread's queue, and the slot in it. */
  readonly token: number;
  private readonly slot = (lastSlot = (lastSlot + 1) >>> 0);
  private owner: Resource | undefined;

  constructor(
    private readonly table: Table,
    readonly signature: CallbackSignature,
    private readonly callback: (...values: unknown[]) => void,
  ) {
    this.token = (queue ??= addon().listen(runQueued)) * 2 ** 32 + this.slot;
  }

  /** It lasts until it has run, if it runs once, and no longer than `owner`. */
  activate(owner: Resource | undefined): void {
    registered.set(this.slot, this);
    this.owner = owner;
    owner?.holdings.push(() => registered.delete(this.slot));
  }

  run(view: DataView, entry: number): void {
    const { signature, table, owner, callback } = this;
    if (signature.once) registered.delete(this.slot);
    const decoder = new Decoder(table, owner === undefined ? [] : [owner], true);
    const values = signature.params.map(({ shape }, i) => {
      const at = entry + HEAD_BYTES + i * ARGUMENT_BYTES;
      const offset = view.getUint32(at + 8, true);
      if (shape.kind === 'pointer') return offset === 0 ? null : decoder.read(shape.to, view, entry + offset, {});
      if (shape.kind !== 'buffer') return decoder.read(shape, view, at, {});
      if (offset !== 0) return new Uint8Array(view.buffer, entry + offset, view.getUint32(at + 12, true));
      return decoder.follow(
        { kind: 'handle', name: shape.kept!, fresh: true },
        compact(view.getBigUint64(at, true)),
        {},
      );
    });
    callback(...values);
  }
}

let running = false;

/** Runs the queued callbacks in order. What one throws is an uncaught exception, as from a timer. */
export function runQueued(): void {
  if (addon().queued[0] !== 0) batches.push({ view: new DataView(addon().takeQueued()), at: 0 });
  if (running) return;
  running = true;
  for (; batches.length > 0; batches.shift()) {
    for (const batch = batches[0]; batch.at < batch.view.byteLength; batch.at += batch.view.getUint32(batch.at, true)) {
      try {
        registered.get(batch.view.getUint32(batch.at + 4, true))?.run(batch.view, batch.at);
      } catch (thrown) {
        queueMicrotask(() => {
          throw thrown;
        });
      }
    }
  }
  running = false;
}
