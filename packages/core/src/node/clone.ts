/**
 * Structured clone to bytes and back, by V8's own serialiser. A view is written as its own bytes, not its whole
 * buffer, which for an array from `alloc` is the shared heap.
 */
import { Deserializer, Serializer } from 'node:v8';
import { BF16Bits, F16Bits, F8E4M3Bits, F8E5M2Bits } from '../data/bits-arrays.js';

type ViewClass = new (buffer: ArrayBuffer) => ArrayBufferView;

const BITS: Record<string, ViewClass> = { F16Bits, BF16Bits, F8E4M3Bits, F8E5M2Bits };
const STANDARD = /^(DataView|(Big)?(Int|Uint|Float)\d+(Clamped)?Array)$/;

class Writer extends Serializer {
  declare _setTreatArrayBufferViewsAsHostObjects: (flag: boolean) => void;

  _writeHostObject(view: ArrayBufferView & { [Symbol.toStringTag]: string }): void {
    if (!ArrayBuffer.isView(view)) throw new Error(`${(view as object).constructor.name} cannot travel between ranks.`);
    this.writeValue(Object.keys(BITS).find((name) => view instanceof BITS[name]) ?? view[Symbol.toStringTag]);
    this.writeDouble(view.byteLength);
    this.writeRawBytes(new Uint8Array(view.buffer, view.byteOffset, view.byteLength));
  }
}

class Reader extends Deserializer {
  _readHostObject(): ArrayBufferView {
    const name = this.readValue() as string;
    const Class = STANDARD.test(name) ? (globalThis as unknown as typeof BITS)[name] : BITS[name];
    if (Class === undefined) throw new Error(`this version of Node has no ${name}.`);
    return new Class(new Uint8Array(this.readRawBytes(this.readDouble())).buffer);
  }
}

export function serialize(value: unknown): Uint8Array {
  const writer = new Writer();
  writer._setTreatArrayBufferViewsAsHostObjects(true);
  writer.writeHeader();
  writer.writeValue(value);
  return writer.releaseBuffer();
}

export function deserialize(bytes: Uint8Array): unknown {
  const reader = new Reader(bytes);
  reader.readHeader();
  return reader.readValue();
}
