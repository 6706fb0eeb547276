/** A Web Worker's side of `launch`. */
import { platform } from '#platform';
import type { Communicator } from '../../communicator/types.js';
import { invalid, TuttiError } from '../../../errors.js';
import type { InitOptions } from '../../init/init.js';
import { LaunchedRank, refuseInit } from '../launched-rank.js';
import { mainOf } from '../reports.js';
import { ThreadTable } from '../../../membership/ticket-parts.js';
import { messageOf, show } from '../../../wording.js';
import { holdLock } from '../../../membership/browser/liveness-lock.js';
import type { Greeting, WorkerAssignment, WorkerMessage } from './worker-messages.js';

async function importModule(url: string): Promise<unknown> {
  try {
    return await import(/* @vite-ignore */ /* webpackIgnore: true */ url);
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
}

async function serve(port: MessagePort, own: object | undefined): Promise<void> {
  const send = (message: WorkerMessage, transfer: readonly object[] = []): void =>
    port.postMessage(message, transfer as Transferable[]);
  send({ lock: (await holdLock())?.name });
  // A pool may send messages while the rank is still loading its module.
  const early: unknown[] = [];
  const {
    module,
    data,
    rank: number,
    ...options
  } = await new Promise<WorkerAssignment>((resolve) => {
    port.onmessage = (event: MessageEvent<WorkerAssignment>): void => {
      port.onmessage = ({ data: message }: MessageEvent<unknown>): void => void early.push(message);
      resolve(event.data);
    };
  });
  if (options.ticket !== undefined) {
    // A rank that ended before it joined never held the lock that its peers would watch.
    const threadTable = new ThreadTable(options.ticket.threadTable);
    port.onmessage = ({ data: ended }: MessageEvent<number>): void => {
      if (threadTable.joins(ended) === 0) threadTable.markExited(ended);
    };
  }
  refuseInit('launch');
  const rank = new LaunchedRank(number, (report) => send({ report }));
  // Two more turns of the event loop let an ignored failure surface, and the browser announce it.
  const done = (): void => void setTimeout(() => platform.defer(() => platform.defer(() => send('done'))));
  const uncaught = (event: Event, thrown: unknown): void => {
    if (event.defaultPrevented) return;
    event.preventDefault();
    void rank.fail(thrown).then(done);
  };
  addEventListener('error', (event) => uncaught(event, event.error ?? event.message));
  addEventListener('unhandledrejection', (event) => uncaught(event, event.reason));
  const load = (): Promise<unknown> => (own ? Promise.resolve(own) : importModule(module!));
  if (options.ticket !== undefined) {
    await rank.run(
      async () => mainOf(module?.slice(0, 200) ?? 'the worker', await load()),
      data,
      options as InitOptions,
    );
  } else {
    await rank.serve(load, data, {
      send: (report, transfer) => send({ report }, transfer),
      listen(receive): void {
        port.onmessage = (event: MessageEvent<unknown>): void => receive(event.data);
        early.splice(0).forEach(receive);
      },
    });
  }
  done();
}

let listening = false;

/**
 * Makes this Web Worker a rank of the `launch` that made it. `main` is called as a module's default export would be.
 * Without `main`, the worker imports the module whose URL was given to `launch`. For `spawn`, `main` is an object with
 * what the pool's module would export.
 */
export function serveRank<Data>(
  main?: ((comm: Communicator, data: Data) => unknown) | Readonly<Record<string, unknown>>,
): void {
  if (main !== undefined && typeof main !== 'function' && (typeof main !== 'object' || main === null))
    throw invalid(
      `serveRank: \`main\` must be a function of a communicator, or an object of a pool's methods, but is ${show(main)}.`,
    );
  if (!('DedicatedWorkerGlobalScope' in globalThis))
    throw new TuttiError('ERR_UNSUPPORTED', "serveRank belongs in a Web Worker's script, which `launch` starts.");
  if (listening) {
    throw invalid(
      'serveRank: this worker is served already. Call it once, and give `launch` a function that makes the worker.',
    );
  }
  listening = true;
  addEventListener('message', ({ data }: MessageEvent<Greeting | null>) => {
    if (data?.tutti === 'ping') postMessage({ tutti: 'pong' } satisfies Greeting);
    else if (data?.tutti === 'port') void serve(data.port, typeof main === 'function' ? { default: main } : main);
  });
}
