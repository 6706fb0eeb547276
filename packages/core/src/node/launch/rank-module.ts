/** The program of a rank under `launch`: it joins, calls the module's default export, closes and reports. */
import { once } from 'node:events';
import { workerData } from 'node:worker_threads';
import { serialize } from '../../api/objects.js';
import type { Communicator } from '../../api/types.js';
import { invalid } from '../../errors.js';
import { init } from '../../start/init.js';
import { show } from '../../wording.js';
import { deserialize } from '../clone.js';
import { errorFrom, reportOf, type Assignment, type Report } from './reports.js';
import type { ThreadData, ThreadMessage } from './threads.js';

const thread = (workerData as ThreadData | null)?.tutti;
const rank = Number(process.env.TUTTI_RANK);

function send(report: Report): Promise<unknown> {
  if (thread === undefined) return new Promise((resolve) => process.send!(report, resolve));
  return Promise.resolve(thread.port.postMessage({ report } satisfies ThreadMessage));
}

const { module, data } = (thread?.assignment ??
  deserialize((await once(process, 'message'))[0] as Uint8Array)) as Assignment;
let comm: Communicator | undefined;
let failed = false;

async function fail(thrown: unknown): Promise<void> {
  if (failed) return;
  failed = true;
  const sent = send(reportOf(errorFrom(rank, thrown)));
  comm?.abort(thrown);
  await Promise.all([sent, comm?.close()]);
}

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
  if (process.listenerCount('uncaughtException') === 1) void fail(thrown).then(exit);
});

try {
  const main = ((await import(module)) as { default?: unknown }).default;
  if (typeof main !== 'function')
    throw invalid(`launch: the default export of ${module} must be a function, but is ${show(main)}.`);
  comm = await init();
  const result = await (main as (comm: Communicator, data: unknown) => unknown)(comm, data);
  // A buffer that an ignored operation still writes is copied only once that has ended.
  await comm.close();
  await send({ value: serialize(`launch: the result of rank ${rank}`, result) });
} catch (thrown) {
  await fail(thrown);
}
await exit();
