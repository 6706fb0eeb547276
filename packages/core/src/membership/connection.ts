/** A two-way queue of messages between two ranks that share no link yet. It runs over a socket, a port or a channel. */
import { toRecord, type ErrorRecord, type TuttiError } from '../errors.js';

/** What carries a connection's messages. It passes those that arrive to `deliver`, and calls `close` if the peer goes. */
export interface Channel<Out> {
  send(message: Out): void;
  close(): void;
}

/** One end of a connection, which receives messages of type `In` and sends those of type `Out`. */
export class Connection<In, Out> {
  isOpen = true;
  /** Why the connection has closed, where its channel knows that. */
  whyClosed: string | undefined;
  /** Resolves once the connection has closed. Messages that arrived before then can still be received. */
  readonly closed: Promise<void>;
  private readonly messages: In[] = [];
  private wake: (() => void) | undefined;
  private markClosed!: () => void;

  constructor(private readonly channel: Channel<Out>) {
    this.closed = new Promise((resolve) => {
      this.markClosed = resolve;
    });
  }

  deliver(message: In): void {
    if (!this.isOpen) return;
    this.messages.push(message);
    this.wake?.();
  }

  send(message: Out): void {
    if (this.isOpen) this.channel.send(message);
  }

  /** Resolves to the next message, or to nothing once the connection has closed. A second call replaces a pending one. */
  receive(): Promise<In | undefined> {
    return new Promise((resolve) => {
      this.wake = (): void => {
        this.wake = undefined;
        resolve(this.messages.shift());
      };
      if (this.messages.length > 0 || !this.isOpen) this.wake();
    });
  }

  close(why?: string): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.whyClosed = why;
    this.channel.close();
    this.markClosed();
    this.wake?.();
  }

  /** Closes the connection if `signal` fires before `work` has settled. */
  async closeOnAbort<T>(signal: AbortSignal, work: Promise<T>): Promise<T> {
    const close = (): void => this.close();
    signal.addEventListener('abort', close);
    if (signal.aborted) close();
    try {
      return await work;
    } finally {
      signal.removeEventListener('abort', close);
    }
  }
}

/** Answers a request with an error, and closes its connection. The answer keeps its shape between releases. */
export function refuse(
  connection: Connection<unknown, { type: 'refused'; error: ErrorRecord }>,
  error: TuttiError,
): void {
  connection.send({ type: 'refused', error: toRecord(error) });
  connection.close();
}
