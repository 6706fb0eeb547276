/** What a rank gets from `launch` or `spawn`: by its thread's data and port, or by its process's channel. */
import type { Transferable } from 'node:worker_threads';
import { deserialize } from '../../../../data/objects/deserialize.js';
import type { PoolPort, ToRank } from '../../../pool/ports.js';
import type { Assignment } from '../../reports.js';
import { pollPort } from '../poll-port.js';
import type { ThreadMessage } from '../threads.js';
import { thread } from './prepare.js';

/** A process's messages after its assignment, which Node would drop while it loads its module. */
const early: ToRank[] = [];
const keep = (message: unknown): void => void early.push(message as ToRank);

export function readAssignment(): Promise<Assignment> {
  if (thread !== undefined) return Promise.resolve(thread.assignment as Assignment);
  return new Promise((resolve) =>
    process.once('message', (bytes) => {
      const assignment = deserialize(bytes as Uint8Array) as Assignment;
      if (assignment.isPool) process.on('message', keep);
      resolve(assignment);
    }),
  );
}

export function poolPort(): PoolPort {
  if (thread === undefined) {
    return {
      send: (message) => void process.send!(message, () => undefined),
      listen(receive): void {
        process.on('message', receive as (message: unknown) => void).off('message', keep);
        early.splice(0).forEach(receive);
      },
    };
  }
  const { port } = thread;
  let take: (message: ToRank) => void;
  return {
    send: (report, transfer) =>
      port.postMessage(
        (report instanceof Uint8Array ? report : { report }) satisfies ThreadMessage,
        transfer as Transferable[],
      ),
    listen: (receive) => void port.on('message', (take = receive)).ref(),
    poll: () => pollPort(port, take),
  };
}
