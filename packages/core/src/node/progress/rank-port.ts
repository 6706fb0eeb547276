/** A progress thread's end of the port to its rank, which carries what the queues of records cannot. */
import { receiveMessageOnPort, type MessagePort } from 'node:worker_threads';
import type { FromThread, SentBuffer, ToThread } from '../../link/thread/protocol.js';

export class RankPort {
  /** Resolves if the rank gives the link up before it has heard that it is open. */
  readonly givenUp: Promise<void>;
  private onValues: ((values: unknown[]) => void) | undefined;
  /** A buffer may come by the event loop before its command is run. */
  private readonly buffers: SentBuffer[] = [];

  constructor(private readonly port: MessagePort) {
    this.givenUp = new Promise((resolve) => {
      port.on('message', (message: ToThread | SentBuffer) => {
        if ('serial' in message) this.buffers.push(message);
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

  /** Earlier buffers belong to commands for a communicator that had been cancelled. */
  takeBuffer(serial: number): Uint8Array {
    for (;;) {
      const sent = this.buffers.shift() ?? (receiveMessageOnPort(this.port)!.message as SentBuffer);
      if (sent.serial === serial) return sent.array as Uint8Array;
    }
  }

  close(): void {
    this.port.close();
  }
}
