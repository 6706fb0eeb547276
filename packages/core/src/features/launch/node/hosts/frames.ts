/** Messages on the streams between a launcher and an agent. Each is a 32-bit length, a structured clone and a newline. */
import type { Writable } from 'node:stream';
import { deserialize, serialize } from 'node:v8';

export const NEWLINE = 0x0a;
const HEADER_BYTES = 4;
const TRAILER = Uint8Array.of(NEWLINE);

export function writeFrame(stream: Writable, message: object): void {
  const [header, body] = [Buffer.allocUnsafe(HEADER_BYTES), serialize(message)];
  header.writeUInt32LE(body.length);
  stream.cork();
  for (const part of [header, body, TRAILER]) stream.write(part);
  stream.uncork();
}

export class FrameReader<Message> {
  private chunks: Buffer[] = [];
  private length = 0;
  private needed = HEADER_BYTES;

  /** Returns the messages that `bytes` completes. Throws if something else has been written to the stream. */
  feed(bytes: Buffer): Message[] {
    this.chunks.push(bytes);
    this.length += bytes.length;
    if (this.length < this.needed) return [];
    const messages: Message[] = [];
    let rest = this.chunks.length === 1 ? bytes : Buffer.concat(this.chunks);
    for (;;) {
      this.needed = rest.length < HEADER_BYTES ? HEADER_BYTES : HEADER_BYTES + rest.readUInt32LE() + TRAILER.length;
      // V8 starts every clone with this byte. Without the check, stray text would be taken for the length of a long message.
      if ((rest.at(HEADER_BYTES) ?? 0xff) !== 0xff)
        throw new Error('something else has written to its standard output');
      if (rest.length < this.needed) break;
      messages.push(deserialize(rest.subarray(HEADER_BYTES, this.needed - TRAILER.length)) as Message);
      rest = rest.subarray(this.needed);
    }
    this.chunks = rest.length > 0 ? [rest] : [];
    this.length = rest.length;
    return messages;
  }
}
