/**
 * Runs in a rank's thread before its program. A worker's own stdout sends one write and holds the rest until its
 * event loop turns, so a rank that blocks, exits or is stopped would lose output. From here on, each is sent at once.
 * The streams themselves stay Node's, as its console and its worker machinery may already hold them. Node does not promise
 * that they write through `_writev`. If they stop, output takes the public way, through the Worker's own streams.
 */
import { workerData } from 'node:worker_threads';
import type { ThreadData, ThreadMessage } from './threads.js';

// A worker that the rank starts inherits this prelude, but is no rank.
const port = (workerData as Partial<ThreadData> | null | undefined)?.tutti?.port;

if (port !== undefined) {
  for (const stream of ['stdout', 'stderr'] as const) {
    process[stream]._writev = (chunks: { chunk: string | Uint8Array; encoding: BufferEncoding }[], done): void => {
      for (const { chunk, encoding } of chunks) {
        const bytes = new Uint8Array(typeof chunk === 'string' ? Buffer.from(chunk, encoding) : chunk);
        // Not transferred: once a thread has detached any buffer, V8 slows every loop over a typed array there.
        port.postMessage({ stream, bytes } satisfies ThreadMessage);
      }
      done();
    };
  }
}
