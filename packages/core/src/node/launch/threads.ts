/** Ranks as worker threads. */
import { pathToFileURL } from 'node:url';
import { MessageChannel, receiveMessageOnPort, Worker, type MessagePort, type Transferable } from 'node:worker_threads';
import { makeTickets, Roster, type TicketParts } from '../../start/ticket-parts.js';
import type { Job, JobSpec } from './job.js';

export interface ThreadData {
  readonly tutti: { readonly ticket: TicketParts; readonly port: MessagePort; readonly assignment: unknown };
}

export type ThreadMessage =
  { readonly stream: 'stdout' | 'stderr'; readonly bytes: Uint8Array } | { readonly report: unknown };

const PRELUDE = new URL('./thread-prelude.js', import.meta.url).href;

function spawn(spec: JobSpec, ticket: TicketParts, port: MessagePort): Worker {
  const workerData: ThreadData = { tutti: { ticket, port, assignment: spec.assignment } };
  const [rank, size] = [String(ticket.rank), String(ticket.size)];
  const options = {
    workerData,
    transferList: [port, ...(ticket.transfer as Transferable[])],
    argv: [...spec.args],
    env: { ...process.env, ...spec.env, TUTTI_RANK: rank, TUTTI_LOCAL_RANK: rank, TUTTI_WORLD_SIZE: size },
  };
  // A user's script must be the thread's entry, to see itself as the main module. Ours is imported instead,
  // so that the thread inherits the parent's flags, such as a TypeScript loader, even under `node --input-type`.
  if (spec.assignment === undefined) return new Worker(spec.script, { ...options, execArgv: ['--import', PRELUDE] });
  return new Worker(
    `import(${JSON.stringify(PRELUDE)}).then(() => import(${JSON.stringify(pathToFileURL(spec.script))}))`,
    { ...options, eval: true },
  );
}

export function startThreads(spec: JobSpec): Job {
  const words = new SharedArrayBuffer(Roster.bytes(spec.ranks));
  const tickets = makeTickets(spec.ranks, () => ({ roster: words }));
  const roster = new Roster(words);
  const workers: Worker[] = [];
  const stop = (): void => workers.forEach((worker) => void worker.terminate());
  const endings = tickets.map((ticket, rank) => {
    const { port1, port2 } = new MessageChannel();
    try {
      workers.push(spawn(spec, ticket, port2));
    } catch (error) {
      stop();
      throw error;
    }
    const take = (message: ThreadMessage): void =>
      'stream' in message ? spec.output(rank, message.stream, message.bytes) : spec.report?.(rank, message.report);
    port1.on('message', take);
    let error: unknown;
    workers[rank].on('error', (thrown) => (error = thrown));
    return new Promise<void>((resolve) => {
      workers[rank].on('exit', (code) => {
        roster.markExited(rank);
        for (let left; (left = receiveMessageOnPort(port1));) take(left.message as ThreadMessage);
        port1.close();
        spec.exited(rank, { code, error });
        resolve();
      });
    });
  });
  return { ended: Promise.all(endings).then(() => undefined), stop };
}
