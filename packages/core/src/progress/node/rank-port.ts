/** A progress thread's end of the port to its rank, which carries what the queues of records cannot. */
import { receiveMessageOnPort, type MessagePort } from 'node:worker_threads';
import type { FromThread, SentBuffer, ToThread } from '../../transport/thread/protocol.js';

export class RankPort {
  /** Resolves if the rank gives the link up before it has heard that it is open. */
  readonly givenUp: Promise<void>;
  private onValues: ((values: unknown[]) => void) | undefined;
  /** The buffers that have come, by their serials. A buffer may come by the event loop before its command is run. */
  private readonly buffers = new Map<number, Uint8Array>();

  constructor(private readonly port: MessagePort) {
    this.givenUp = new Promise((resolve) => {
      port.on('message', (message: ToThread | SentBuffer) => {
        if ('serial' in message) this.keep(message);
        else if ('values' in message) this.onValues?.(message.values);
        else resolve();
      });
    });
  }

  tell(message: FromThread): void {
    this.port.postMessage(message);
  }

  /** The rank makes each exchange for the transport. */
  readonly exchange = <T>(value: T): Promise<T[]> =>
    new Promise((resolve, reject) => {
      this.onValues = (values): void => resolve(values as T[]);
      void this.givenUp.then(() => reject(new Error('the link was given up')));
      this.tell({ exchange: value });
    });

  private keep({ serial, buffer, byteOffset, byteLength }: SentBuffer): void {
    this.buffers.set(serial, new Uint8Array(buffer, byteOffset, byteLength));
  }

  /**
   * Returns a buffer that the rank has sent, or nothing if it has yet to come. On Deno, a port that has a listener
   * gives some messages only to the listener.
   */
  bufferOf(serial: number): Uint8Array | undefined {
    const { buffers, port } = this;
    while (!buffers.has(serial)) {
      const sent = receiveMessageOnPort(port)?.message as SentBuffer | undefined;
      if (sent === undefined) return undefined;
      this.keep(sent);
    }
    // A command has at most two buffers, so any before those belong to commands that are done.
    for (const earlier of buffers.keys()) {
      if (earlier >= serial - 1) break;
      buffers.delete(earlier);
    }
    return buffers.get(serial);
  }

  close(): void {
    this.port.close();
  }
}
