/** The messages between a rank and the rendezvous server. Each is a 32-bit length and then JSON. */
import type { ErrorRecord } from '../../errors.js';

export interface Hello {
  readonly size: number;
  readonly host: string;
  /** The job's name, if its launcher has one for it. */
  readonly job?: string;
  /** The sender is a second rank 0: it was given that rank too, but is not the process that runs this server. */
  readonly isRival?: boolean;
}

export type ClientMessage =
  | { readonly hello: Hello }
  | { readonly value: unknown }
  | { readonly error: ErrorRecord }
  /** The rank has waited this many milliseconds, and wants to know for whom. */
  | { readonly waited: number }
  /** From a newcomer that looks for a live job, and from a live job's member that wants its address back. */
  | { readonly type: 'knock' | 'standby' };

export interface Welcome {
  /** Makes this run's keys differ from every other's. */
  readonly run: string;
  readonly localRank: number;
  readonly spansHosts: boolean;
  /** Rank 0's. */
  readonly host: string;
}

export type ServerMessage =
  { readonly welcome: Welcome } | { readonly values: unknown[] } | { readonly error: ErrorRecord };

export const MAX_CLIENT_MESSAGE_BYTES = 64 * 1024;
export const MAX_SERVER_MESSAGE_BYTES = 64 * 1024 * 1024;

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
