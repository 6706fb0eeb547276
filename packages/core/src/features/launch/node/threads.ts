/** Ranks as worker threads. */
import { MessageChannel, type MessagePort, type Transferable, type Worker } from 'node:worker_threads';
import type { ErrorCode, TuttiError } from '../../../errors.js';
import type { TicketParts } from '../../../membership/ticket-parts.js';
import type { LinkMessage } from '../../../membership/node/launcher-link.js';
import { envForRanks } from '../../../membership/node/taken-rank.js';
import { Backlog } from './backlog.js';
import { startWorker } from './flags.js';
import type { Job, JobSpec, Setup } from './job.js';
import { STREAMS, type StreamName } from './output.js';
import { pollPort } from './poll-port.js';
import { RunningRanks } from './running-ranks.js';
import { TicketRegistry } from './ticket-registry.js';

export interface ThreadData {
  readonly tutti: {
    readonly ticket: TicketParts;
    readonly port: MessagePort;
    readonly backlog: SharedArrayBuffer;
    readonly assignment: unknown;
    readonly source: string | undefined;
  };
}

/** Bare bytes are a pool's batch, which a wrapper would make slower to clone. */
export type ThreadMessage =
  Uint8Array | { readonly stream: StreamName; readonly bytes: Uint8Array } | { readonly report: unknown } | LinkMessage;

/** Runs CommonJS from `workerData`. It is a module, since Node 20 gives an evaluated script none of its `--import` flags. */
const RUN_SOURCE =
  "data:text/javascript,import { workerData } from 'node:worker_threads';" +
  "new Function('require', workerData.tutti.source)(process.getBuiltinModule);";

/** A thread's uncaught error arrives as a copy, which keeps its name and its properties but not its class. */
function codeOf(thrown: unknown): ErrorCode | undefined {
  const error = thrown as Partial<TuttiError> | null | undefined;
  return error?.name === 'TuttiError' ? error.code : undefined;
}

function spawn(
  spec: JobSpec,
  flags: readonly string[],
  setup: Setup,
  parts: Pick<ThreadData['tutti'], 'ticket' | 'port' | 'backlog'>,
  env: JobSpec['env'],
): Worker {
  const { program = spec.script, assignment } = spec.launched ?? {};
  const source = spec.launched && typeof program === 'string' ? program : undefined;
  const [rank, size] = [String(parts.ticket.rank), String(parts.ticket.size)];
  const identity = { TUTTI_RANK: rank, TUTTI_LOCAL_RANK: rank, TUTTI_WORLD_SIZE: size };
  const variables = { ...envForRanks(), ...spec.env, ...env, ...identity, TUTTI_LAUNCHER_SETUP: JSON.stringify(setup) };
  return startWorker(source === undefined ? program : new URL(RUN_SOURCE), {
    workerData: { tutti: { ...parts, assignment, source } } satisfies ThreadData,
    transferList: [parts.port, ...(parts.ticket.transfer as Transferable[])],
    argv: [...spec.args],
    execArgv: [...flags],
    // A worker would get an undefined variable as the text 'undefined'.
    env: Object.fromEntries(Object.entries<string | undefined>(variables).filter(([, value]) => value !== undefined)),
    resourceLimits: spec.resourceLimits,
    stdout: true,
    stderr: true,
  });
}

export function startThreads(spec: JobSpec, flags: readonly string[], setup: Setup): Job {
  const registry = new TicketRegistry(spec.ranks);
  const threads: { readonly worker: Worker; readonly port: MessagePort; readonly poll: () => boolean }[] = [];
  const running = new RunningRanks();
  let isStopped = false;
  const stop = (): void => {
    if (!isStopped) threads.forEach(({ worker }) => void worker.terminate());
    isStopped = true;
  };
  const start = (ticket: TicketParts, env = {}): void => {
    const { rank } = ticket;
    const { port1, port2 } = new MessageChannel();
    const backlog = new Backlog();
    const ownSetup = { ...setup, isAfterStart: registry.hasFormed };
    const worker = spawn(spec, flags, ownSetup, { ticket, port: port2, backlog: backlog.buffer }, env);
    registry.started(ticket);
    const answer = (next: TicketParts | undefined): void => port1.postMessage(next, next?.transfer as Transferable[]);
    const take = (message: ThreadMessage): void => {
      if (message instanceof Uint8Array) spec.report?.(rank, message);
      else if ('stream' in message)
        spec.output.add(rank, message.stream, message.bytes, () => backlog.taken(message.bytes));
      else if ('report' in message) spec.report?.(rank, message.report);
      else if ('wantsTicket' in message) registry.ask(rank, { ...message.wantsTicket, answer });
      else {
        // Any other news tells the registry that a world has formed.
        if (message.news !== 'timed-out') registry.heard(rank, message.news);
        spec.heard?.(rank, message.news);
      }
    };
    const poll = (): boolean => pollPort(port1, take);
    threads[rank] = { worker, port: port1, poll };
    port1.on('message', take);
    // Only what a preloaded module prints comes by the worker's own streams. Later output comes by the port.
    for (const name of STREAMS) worker[name]?.on('data', (bytes: Buffer) => spec.output.add(rank, name, bytes));
    let error: unknown;
    worker.on('error', (thrown) => {
      error = thrown;
    });
    running.add(
      new Promise<void>((resolve) => {
        worker.on('exit', (code) => {
          while (poll());
          registry.ended(rank);
          port1.close();
          spec.exited(rank, { code, error, errorCode: codeOf(error) });
          registry.serve();
          spec.output.end(rank);
          resolve();
        });
      }),
    );
  };
  // A pool's ranks join by the tickets from `regroup`. The tickets that they start with give only their numbers.
  const tickets = spec.launched?.isPool
    ? Array.from({ length: spec.ranks }, (_, rank) => registry.blankTicket(rank))
    : registry.issue();
  try {
    for (const ticket of tickets) start(ticket);
    // A replacement gets the same data, whatever the caller has since done to it.
    if (spec.launched?.isPool)
      spec = { ...spec, launched: { ...spec.launched, assignment: structuredClone(spec.launched.assignment) } };
  } catch (error) {
    stop();
    throw error;
  }
  return {
    ended: running.ended,
    stop,
    interrupt: stop,
    signal: () => undefined,
    replace: (rank, env) => (isStopped ? undefined : start(registry.blankTicket(rank), env)),
    send: (rank, message, transfer) => threads[rank].port.postMessage(message, transfer as Transferable[]),
    kill: (rank) => void threads[rank]?.worker.terminate(),
    poll: () => threads.some(({ poll }) => poll()),
    regroup: () => registry.issue().map((ticket) => ({ ticket })),
  };
}
