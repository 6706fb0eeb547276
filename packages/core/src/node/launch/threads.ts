/** Ranks as worker threads. */
import {
  MessageChannel,
  receiveMessageOnPort,
  type MessagePort,
  type Transferable,
  type Worker,
} from 'node:worker_threads';
import { makeTickets, ThreadTable, type TicketParts } from '../../start/ticket-parts.js';
import { Backlog } from './backlog.js';
import { PRELUDE_FLAG, startWorker } from './flags.js';
import type { Job, JobSpec, Setup } from './job.js';
import { STREAMS, type StreamName } from './output.js';

export interface ThreadData {
  readonly tutti: {
    readonly ticket: TicketParts;
    readonly port: MessagePort;
    readonly backlog: SharedArrayBuffer;
    readonly assignment: unknown;
    readonly source: string | undefined;
  };
}

export type ThreadMessage = { readonly stream: StreamName; readonly bytes: Uint8Array } | { readonly report: unknown };

/** Runs CommonJS from `workerData`. It is a module, since Node 20 gives an evaluated script none of its `--import` flags. */
const RUN_SOURCE =
  "data:text/javascript,import { workerData } from 'node:worker_threads';" +
  "new Function('require', workerData.tutti.source)(process.getBuiltinModule);";

function spawn(
  spec: JobSpec,
  flags: readonly string[],
  setup: Setup,
  parts: Pick<ThreadData['tutti'], 'ticket' | 'port' | 'backlog'>,
): Worker {
  const { program = spec.script, assignment } = spec.launched ?? {};
  const source = spec.launched && typeof program === 'string' ? program : undefined;
  const [rank, size] = [String(parts.ticket.rank), String(parts.ticket.size)];
  const place = { TUTTI_RANK: rank, TUTTI_LOCAL_RANK: rank, TUTTI_WORLD_SIZE: size };
  return startWorker(source === undefined ? program : new URL(RUN_SOURCE), {
    workerData: { tutti: { ...parts, assignment, source } } satisfies ThreadData,
    transferList: [parts.port, ...(parts.ticket.transfer as Transferable[])],
    argv: [...spec.args],
    execArgv: [...(spec.launched ? [] : [PRELUDE_FLAG]), ...flags],
    env: { ...process.env, ...spec.env, ...place, TUTTI_LAUNCHER_SETUP: JSON.stringify(setup) },
    stdout: true,
    stderr: true,
  });
}

export function startThreads(spec: JobSpec, flags: readonly string[], setup: Setup): Job {
  const words = new SharedArrayBuffer(ThreadTable.bytes(spec.ranks));
  const tickets = makeTickets(spec.ranks, () => ({ threadTable: words }));
  const threadTable = new ThreadTable(words);
  const workers: Worker[] = [];
  const stop = (): void => workers.splice(0).forEach((worker) => void worker.terminate());
  const endings = tickets.map((ticket, rank) => {
    const [{ port1, port2 }, backlog] = [new MessageChannel(), new Backlog()];
    try {
      workers.push(spawn(spec, flags, setup, { ticket, port: port2, backlog: backlog.buffer }));
    } catch (error) {
      stop();
      throw error;
    }
    const worker = workers[rank];
    const take = (message: ThreadMessage): void =>
      'stream' in message
        ? spec.output.add(rank, message.stream, message.bytes, () => backlog.taken(message.bytes))
        : spec.report?.(rank, message.report);
    port1.on('message', take);
    // Only what a preloaded module prints comes by the worker's own streams. Later output comes by the port.
    for (const name of STREAMS) worker[name]?.on('data', (bytes: Buffer) => spec.output.add(rank, name, bytes));
    let error: unknown;
    worker.on('error', (thrown) => (error = thrown));
    return new Promise<void>((resolve) => {
      worker.on('exit', (code) => {
        threadTable.markExited(rank);
        for (let left; (left = receiveMessageOnPort(port1));) take(left.message as ThreadMessage);
        port1.close();
        spec.exited(rank, { code, error });
        spec.output.end(rank);
        resolve();
      });
    });
  });
  return { ended: Promise.all(endings).then(() => undefined), stop, interrupt: stop, signal: () => undefined };
}
