/**
 * Structured clone to bytes and back, by V8's own serialiser. A view is written as its own bytes, not its whole
 * buffer, which for an array from `alloc` is the shared heap. Those bytes follow the rest, the first view's last, so that
 * their total is known before any is copied.
 */
import { Deserializer, Serializer } from 'node:v8';
import * as portable from '../browser/clone.js';
import { checkObjectSize } from '../data/object-size.js';
import { nameOfView, viewNamed } from '../data/view-classes.js';

/** Both pass for Node, but Bun has no such serialiser, and Deno's misreads a view that does not start its buffer. */
const IS_NODE = process.versions.bun === undefined && process.versions.deno === undefined;

class Writer extends Serializer {
  declare _setTreatArrayBufferViewsAsHostObjects: (flag: boolean) => void;
  readonly views: Uint8Array[] = [];
  private viewBytes = 0;

  _writeHostObject(view: ArrayBufferView): void {
    if (!ArrayBuffer.isView(view)) throw new Error(`${(view as object).constructor.name} cannot travel between ranks.`);
    this.writeValue(nameOfView(view));
    this.writeDouble(view.byteLength);
    checkObjectSize('the object', (this.viewBytes += view.byteLength));
    this.views.push(new Uint8Array(view.buffer, view.byteOffset, view.byteLength));
  }
}

class Reader extends Deserializer {
  private end: number;

  constructor(private readonly bytes: Uint8Array) {
    super(bytes);
    this.end = bytes.length;
  }

  _readHostObject(): ArrayBufferView {
    const name = this.readValue() as string;
    const { end } = this;
    this.end -= this.readDouble();
    if (!(this.end >= 0 && this.end <= end)) throw new Error('a view lies outside its object.');
    return viewNamed(name, this.bytes.subarray(this.end, end));
  }
}

export function serialize(value: unknown): Uint8Array {
  if (!IS_NODE) return portable.serialize(value);
  const writer = new Writer();
  writer._setTreatArrayBufferViewsAsHostObjects(true);
  writer.writeHeader();
  writer.writeValue(value);
  for (const view of writer.views.reverse()) writer.writeRawBytes(view);
  return writer.releaseBuffer();
}

export function deserialize(bytes: Uint8Array): unknown {
  if (!IS_NODE) return portable.deserialize(bytes);
  const reader = new Reader(bytes);
  reader.readHeader();
  return reader.readValue();
}
