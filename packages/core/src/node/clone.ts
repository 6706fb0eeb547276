/**
 * Structured clone to bytes and back, by V8's own serialiser. A view is written as its own bytes, not its whole
 * buffer, which for an array from `alloc` is the shared heap.
 */
import { Deserializer, Serializer } from 'node:v8';
import * as portable from '../browser/clone.js';
import { nameOfView, viewNamed } from '../data/view-classes.js';

/** Both pass for Node, but Bun has no such serialiser, and Deno's misreads a view that does not start its buffer. */
const IS_NODE = process.versions.bun === undefined && process.versions.deno === undefined;

class Writer extends Serializer {
  declare _setTreatArrayBufferViewsAsHostObjects: (flag: boolean) => void;

  _writeHostObject(view: ArrayBufferView): void {
    if (!ArrayBuffer.isView(view)) throw new Error(`${(view as object).constructor.name} cannot travel between ranks.`);
    this.writeValue(nameOfView(view));
    this.writeDouble(view.byteLength);
    this.writeRawBytes(new Uint8Array(view.buffer, view.byteOffset, view.byteLength));
  }
}

class Reader extends Deserializer {
  _readHostObject(): ArrayBufferView {
    const name = this.readValue() as string;
    return viewNamed(name, this.readRawBytes(this.readDouble()));
  }
}

export function serialize(value: unknown): Uint8Array {
  if (!IS_NODE) return portable.serialize(value);
  const writer = new Writer();
  writer._setTreatArrayBufferViewsAsHostObjects(true);
  writer.writeHeader();
  writer.writeValue(value);
  return writer.releaseBuffer();
}

export function deserialize(bytes: Uint8Array): unknown {
  if (!IS_NODE) return portable.deserialize(bytes);
  const reader = new Reader(bytes);
  reader.readHeader();
  return reader.readValue();
}
