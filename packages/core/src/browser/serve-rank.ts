/** A Web Worker's side of `launch`. */
import { platform } from '#platform';
import type { Communicator } from '../api/types.js';
import { invalid, TuttiError } from '../errors.js';
import type { InitOptions } from '../start/init.js';
import { LaunchedRank } from '../start/launched-rank.js';
import { mainOf, type RankFunction } from '../start/reports.js';
import { ThreadTable } from '../start/ticket-parts.js';
import { messageOf, show } from '../wording.js';
import { holdLock } from './liveness-lock.js';
import type { Greeting, WorkerAssignment, WorkerMessage } from './worker-messages.js';

async function importMain(url: string): Promise<RankFunction> {
  let module: unknown;
  try {
    module = await import(/* @vite-ignore */ /* webpackIgnore: true */ url);
  } catch (cause) {
    // Any other error is the module's own.
    if (!(cause instanceof TypeError && /module/i.test(cause.message))) throw cause;
    throw invalid(
      `launch: ${url.slice(0, 200)} cannot be imported: ${messageOf(cause)}\n` +
        "A bundler copies a module that a URL names without its imports. Pass () => new Worker(new URL('./job.js', " +
        "import.meta.url), { type: 'module' }) instead, and call serveRank in job.js.",
      cause,
    );
  }
  return mainOf(url.slice(0, 200), module);
}

async function serve(port: MessagePort, main: RankFunction | undefined): Promise<void> {
  const send = (message: WorkerMessage): void => port.postMessage(message);
  send({ lock: (await holdLock())?.name });
  const { module, data, ...options } = await new Promise<WorkerAssignment>((resolve) => {
    port.onmessage = (event: MessageEvent<WorkerAssignment>): void => resolve(event.data);
  });
  // A rank that ended before it joined never held the lock that its peers would watch.
  const threadTable = new ThreadTable(options.ticket.threadTable);
  port.onmessage = ({ data: ended }: MessageEvent<number>): void => {
    if (threadTable.joins(ended) === 0) threadTable.markExited(ended);
  };
  // A later `init()` must not quietly give a world of one.
  platform.launcherTicket = (): never => {
    const advice = 'Use the communicator that its function is given, or a dup() of it.';
    throw new TuttiError('ERR_UNSUPPORTED', `init: this worker is already a rank of a launch. ${advice}`);
  };
  const rank = new LaunchedRank(options.ticket.rank, (report) => send({ report }));
  // Two more turns of the event loop let an ignored failure surface, and the browser announce it.
  const done = (): void => void setTimeout(() => platform.defer(() => platform.defer(() => send('done'))));
  const uncaught = (event: Event, thrown: unknown): void => {
    if (event.defaultPrevented) return;
    event.preventDefault();
    void rank.fail(thrown).then(done);
  };
  addEventListener('error', (event) => uncaught(event, event.error ?? event.message));
  addEventListener('unhandledrejection', (event) => uncaught(event, event.reason));
  await rank.run(async () => main ?? importMain(module!), data, options as InitOptions);
  done();
}

let listening = false;

/**
 * Makes this Web Worker a rank of the `launch` that made it. `main` is called as a module's default export would be.
 * Without `main`, the worker imports the module whose URL was given to `launch`.
 */
export function serveRank<Data>(main?: (comm: Communicator, data: Data) => unknown): void {
  if (main !== undefined && typeof main !== 'function')
    throw invalid(`serveRank: \`main\` must be a function of a communicator, but is ${show(main)}.`);
  if (!('DedicatedWorkerGlobalScope' in globalThis))
    throw new TuttiError('ERR_UNSUPPORTED', "serveRank belongs in a Web Worker's script, which `launch` starts.");
  if (listening) {
    throw invalid(
      'serveRank: this worker is served already. Call it once, and give `launch` a function that makes the worker.',
    );
  }
  listening = true;
  addEventListener('message', ({ data }: MessageEvent<Greeting | null>) => {
    if (data?.tutti === 'knock') postMessage({ tutti: 'answer' } satisfies Greeting);
    else if (data?.tutti === 'port') void serve(data.port, main as RankFunction | undefined);
  });
}
