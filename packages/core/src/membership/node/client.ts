/** A rank's connection to the rendezvous. Rank 0 has one too. */
import type { Address } from '../../backend/network.js';
import { fromRecord, transient, TuttiError } from '../../errors.js';
import { messageOf } from '../../wording.js';
import { DialledConnection, type CloseReason } from '../../transport/node/dialled.js';
import type { Credentials } from '../../transport/node/handshake.js';
import {
  MessageReader,
  MAX_SERVER_MESSAGE_BYTES,
  writeMessage,
  type ServerMessage,
  type ClientMessage,
} from './protocol.js';

export interface Refusal {
  readonly reason: CloseReason | 'silent';
  readonly why: string;
}

export class RendezvousClient {
  /** Rejects when the rendezvous reports an error or goes away. */
  readonly failed: Promise<never>;
  readonly connection: DialledConnection;
  private fail!: (error: TuttiError) => void;
  private readonly messages: ServerMessage[] = [];
  private onMessage: (() => void) | undefined;

  private constructor(
    address: Address,
    readonly credentials: Credentials,
    rank: number,
    settle: (refusal?: Refusal) => void,
  ) {
    this.failed = new Promise((_, reject) => (this.fail = reject));
    this.failed.catch(() => undefined);
    const reader = new MessageReader<ServerMessage>(MAX_SERVER_MESSAGE_BYTES);
    const lose = (why: string): void => {
      const message = `rank 0, which hosts the rendezvous, went away while the ranks were joining: ${why}.`;
      this.fail(transient(new TuttiError('ERR_RENDEZVOUS', message, { ranks: [0] })));
    };
    const feed = (bytes: Uint8Array): void => {
      try {
        for (const message of reader.feed(bytes)) {
          if ('error' in message) this.fail(fromRecord(message.error));
          else this.messages.push(message);
        }
        if (this.messages.length > 0) this.onMessage?.();
      } catch (thrown) {
        lose(messageOf(thrown));
      }
    };
    const sink = { destination: () => undefined, filled: () => undefined, feed };
    this.connection = new DialledConnection(address, credentials, rank, sink, {
      opened: settle,
      ended(reason, why): void {
        settle({ reason, why });
        lose(why);
      },
    });
  }

  /** Makes one attempt to connect, which gives up after `timeoutMs`. */
  static connect(
    address: Address,
    credentials: Credentials,
    rank: number,
    timeoutMs: number,
  ): Promise<RendezvousClient | Refusal> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => {
        client.connection.destroy();
        resolve({ reason: 'silent', why: 'no answer' });
      }, timeoutMs).unref();
      const client: RendezvousClient = new RendezvousClient(address, credentials, rank, (refusal) => {
        clearTimeout(timer);
        resolve(refusal ?? client);
      });
    });
  }

  send(message: ClientMessage): void {
    this.connection.socket.write(writeMessage(message));
  }

  /** A message that came before the connection ended still counts. */
  async receive(): Promise<ServerMessage> {
    if (this.messages.length === 0)
      await Promise.race([new Promise<void>((resolve) => (this.onMessage = resolve)), this.failed]);
    return this.messages.shift()!;
  }

  disconnect(): void {
    this.connection.socket.destroySoon();
  }
}
