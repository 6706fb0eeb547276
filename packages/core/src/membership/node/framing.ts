/** Messages on a socket. Each is a 32-bit length and then JSON. */

export function writeMessage(message: object): Buffer {
  const bytes = Buffer.from(`    ${JSON.stringify(message)}`);
  bytes.writeUInt32LE(bytes.length - 4);
  return bytes;
}

export class MessageReader<Message> {
  private chunks: Buffer[] = [];
  private length = 0;
  private needed = 4;

  constructor(private readonly limit: number) {}

  /** Returns the messages that `bytes` completes. Throws on one that is too long, or is not a JSON object. */
  feed(bytes: Uint8Array): Message[] {
    this.chunks.push(Buffer.from(bytes));
    this.length += bytes.length;
    const messages: Message[] = [];
    while (this.length >= this.needed) {
      const all = this.chunks.length === 1 ? this.chunks[0] : Buffer.concat(this.chunks);
      const end = 4 + all.readUInt32LE();
      if (end > this.limit) throw new Error(`a message of ${end} bytes is past the limit of ${this.limit}`);
      const whole = end <= all.length;
      this.chunks = [whole ? all.subarray(end) : all];
      this.length = this.chunks[0].length;
      this.needed = whole ? 4 : end;
      if (!whole) break;
      const message: unknown = JSON.parse(all.toString('utf8', 4, end));
      if (typeof message !== 'object' || message === null) throw new Error('a message is not an object');
      messages.push(message as Message);
    }
    return messages;
  }
}
