/**
 * The format of `save`, version 1. Numbers are little-endian.
 *
 *   'TUTC' | version: u32 | length of the name: u32 | the compressor's name, in UTF-8 | its state | CRC-32 of all that
 */
import { invalid, refuse, tagOf } from './checks.js';

const MAGIC = 0x43_54_55_54;
const VERSION = 1;
const HEADER_BYTES = 12;
const CHECKSUM_BYTES = 4;

const CRC_OF_BYTE = Int32Array.from({ length: 256 }, (_, crc) => {
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  return crc;
});

export function crc32(bytes: Uint8Array): number {
  let crc = -1;
  for (let i = 0; i < bytes.length; i++) crc = (crc >>> 8) ^ CRC_OF_BYTE[(crc ^ bytes[i]) & 0xff];
  return ~crc >>> 0;
}

export function pack(name: string, state: Uint8Array): Uint8Array {
  const text = new TextEncoder().encode(name);
  const end = HEADER_BYTES + text.length + state.length;
  const bytes = new Uint8Array(end + CHECKSUM_BYTES);
  const view = new DataView(bytes.buffer);
  [MAGIC, VERSION, text.length].forEach((word, i) => view.setUint32(4 * i, word, true));
  bytes.set(text, HEADER_BYTES);
  bytes.set(state, HEADER_BYTES + text.length);
  view.setUint32(end, crc32(bytes.subarray(0, end)), true);
  return bytes;
}

export function damaged(why: string): Error {
  return invalid(`restore: the saved state is corrupt: ${why}. The compressor is unchanged.`);
}

/** Returns a copy of the state, which has `stateBytes` bytes and was saved by a compressor called `name`. */
export function unpack(name: string, given: unknown, stateBytes: number): Uint8Array {
  if (tagOf(given) !== 'Uint8Array') refuse('restore', 'bytes', 'the Uint8Array that `save` returned', given);
  const bytes = Uint8Array.from(given as Uint8Array);
  const view = new DataView(bytes.buffer);
  const end = bytes.length - CHECKSUM_BYTES;
  if (end < HEADER_BYTES) throw damaged(`it has only ${bytes.length} bytes`);
  if (view.getUint32(0, true) !== MAGIC) throw invalid("restore: these bytes are not a compressor's saved state.");
  const version = view.getUint32(4, true);
  if (version !== VERSION) {
    throw invalid(
      `restore: the state has format version ${version}, and this @tutti/compression reads version ${VERSION}. ` +
        'Use the release that saved it, or a later one.',
    );
  }
  if (view.getUint32(end, true) !== crc32(bytes.subarray(0, end)))
    throw damaged('its checksum is wrong, so it was cut short or changed');
  const start = HEADER_BYTES + view.getUint32(8, true);
  const savedBy = new TextDecoder().decode(bytes.subarray(HEADER_BYTES, Math.min(start, end, HEADER_BYTES + 1000)));
  if (savedBy !== name) throw invalid(`restore: the state was saved by ${savedBy}, but this is ${name}.`);
  if (end - start !== stateBytes) throw damaged(`it holds ${end - start} bytes of state, not ${stateBytes}`);
  return bytes.slice(start, end);
}
