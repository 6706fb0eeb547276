/** What a rank gets from `launch` or `spawn`: by its thread's data and port, or by its process's channel. */
import type { Transferable } from 'node:worker_threads';
import { deserialize } from '../../../../data/objects/deserialize.js';
import type { Assignment, LauncherPort } from '../../reports.js';
import { pollPort } from '../poll-port.js';
import type { ThreadMessage } from '../threads.js';
import { thread } from './prepare.js';

/** The messages that reach a process while it loads its module. Node would drop them, as nothing else listens yet. */
const early: unknown[] = [];
const keep = (message: unknown): void => void early.push(message);

export function readAssignment(): Promise<Assignment> {
  if (thread !== undefined) return Promise.resolve(thread.assignment as Assignment);
  return new Promise((resolve) =>
    process.once('message', (bytes) => {
      const assignment = deserialize(bytes as Uint8Array) as Assignment;
      if (assignment.isPool) process.on('message', keep);
      if (assignment.ignoresInterrupt === true) process.on('SIGINT', () => undefined);
      resolve(assignment);
    }),
  );
}

function processPort(): LauncherPort {
  let written = Promise.resolve();
  return {
    send(message): void {
      written = new Promise((resolve) => process.send!(message, () => resolve()));
    },
    flushed: () => written,
    listen(receive): void {
      process.on('message', receive).off('message', keep);
      early.splice(0).forEach(receive);
    },
  };
}

export function launcherPort(): LauncherPort {
  if (thread === undefined) return processPort();
  const { port } = thread;
  let take: (message: unknown) => void;
  return {
    send: (report, transfer) =>
      port.postMessage(
        (report instanceof Uint8Array ? report : { report }) satisfies ThreadMessage,
        transfer as Transferable[],
      ),
    listen(receive): void {
      take = receive;
      port.on('message', receive).ref();
    },
    poll: () => pollPort(port, take),
  };
}
