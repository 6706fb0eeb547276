/** The program of a rank under `launch` in Node. */
import { once } from 'node:events';
import { workerData } from 'node:worker_threads';
import { LaunchedRank } from '../../start/launched-rank.js';
import { mainOf, type Assignment, type Report } from '../../start/reports.js';
import { deserialize } from '../clone.js';
import type { ThreadData, ThreadMessage } from './threads.js';

const thread = (workerData as ThreadData | null)?.tutti;

function send(report: Report): Promise<unknown> {
  if (thread === undefined) return new Promise((resolve) => process.send!(report, resolve));
  return Promise.resolve(thread.port.postMessage({ report } satisfies ThreadMessage));
}

const { module, data } = (thread?.assignment ??
  deserialize((await once(process, 'message'))[0] as Uint8Array)) as Assignment;
const rank = new LaunchedRank(Number(process.env.TUTTI_RANK), send);

/** Whatever timers or servers the module left behind must not hold the job. */
async function exit(): Promise<never> {
  // One more turn of the event loop lets an ignored failure surface.
  await new Promise(setImmediate);
  await Promise.all(
    [process.stdout, process.stderr].map((stream) => new Promise((resolve) => stream.write('', resolve))),
  );
  process.exit(0);
}

process.on('uncaughtException', (thrown) => {
  if (process.listenerCount('uncaughtException') === 1) void rank.fail(thrown).then(exit);
});

await rank.run(async () => mainOf(module, await import(module)), data);
await exit();
