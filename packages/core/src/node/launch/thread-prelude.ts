/**
 * Runs in a rank's thread before its program. A worker's own stdout sends one write and holds the rest until its
 * event loop turns, so a rank that blocks, exits or is stopped would lose output. These streams send each at once.
 */
import { Writable } from 'node:stream';
import { workerData } from 'node:worker_threads';
import type { ThreadData, ThreadMessage } from './threads.js';

// A worker that the rank starts inherits this prelude, but is no rank.
const port = (workerData as Partial<ThreadData> | null | undefined)?.tutti?.port;

if (port !== undefined) {
  for (const stream of ['stdout', 'stderr'] as const) {
    const value = new Writable({
      write(chunk: Buffer, _encoding, done): void {
        const bytes = new Uint8Array(chunk);
        port.postMessage({ stream, bytes } satisfies ThreadMessage, [bytes.buffer]);
        done();
      },
    });
    Object.defineProperty(process, stream, { value, configurable: true, enumerable: true });
  }
}
