// Generated from tools/codegen/src/runtime by `npm run codegen`. Do not edit.
/** Memory for the records, strings and results of one call. No other call can start while it is in use. */
import { addon } from './addon.js';

export interface Place {
  readonly view: DataView;
  readonly at: number;
  readonly address: number;
}

export function freshPlace(bytes: number): Place {
  const view = new DataView(new ArrayBuffer(bytes));
  addon().measure(view);
  return { view, at: 0, address: addon().measured[0] };
}

const KEPT_BYTES = 16 * 1024;

export class Scratch {
  private readonly kept = freshPlace(KEPT_BYTES);
  private readonly keptBytes = new Uint8Array(this.kept.view.buffer);
  private readonly extra: Place[] = [];
  private used = 0;

  reset(): void {
    if (this.used > 0) this.keptBytes.fill(0, 0, this.used);
    this.used = 0;
    if (this.extra.length > 0) this.extra.length = 0;
  }

  /** Zeroed, and aligned for any C type. */
  take(bytes: number): Place {
    const at = this.used;
    if (at + bytes > KEPT_BYTES) return this.extra[this.extra.push(freshPlace(bytes)) - 1];
    this.used += Math.ceil(bytes / 16) * 16;
    return { view: this.kept.view, at, address: this.kept.address + at };
  }
}

export function bytesAt({ view }: Pick<Place, 'view'>, at: number, length: number): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset + at, length);
}
