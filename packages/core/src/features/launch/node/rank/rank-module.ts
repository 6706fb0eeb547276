/** The program of a rank under `launch` or `spawn` in Node. */
import { invalid } from '../../../../errors.js';
import { nameProgram } from '../../../../status/node/files.js';
import { LaunchedRank } from '../../launched-rank.js';
import { mainOf, type Report } from '../../reports.js';
import { copyLoadedBy } from '../copies.js';
import { isTypeScript } from '../find-tsx.js';
import type { ThreadMessage } from '../threads.js';
import { launcherPort, readAssignment } from './from-launcher.js';
import { prepare, thread } from './prepare.js';

/** The codes with which Node refuses TypeScript: all of it, or what it cannot merely strip of its types. */
const NO_LOADER = new Set([
  'ERR_UNKNOWN_FILE_EXTENSION',
  'ERR_UNSUPPORTED_TYPESCRIPT_SYNTAX',
  'ERR_UNSUPPORTED_NODE_MODULES_TYPE_STRIPPING',
  'ERR_MODULE_NOT_FOUND',
]);
/** Node's exit status for a top-level await that never settles. */
const UNSETTLED_AWAIT = 13;

const number = Number(process.env.TUTTI_RANK);
let rank = new LaunchedRank(number, send);

function send(report: Report): Promise<unknown> {
  if (thread === undefined) return new Promise((resolve) => process.send!(report, resolve));
  return Promise.resolve(thread.port.postMessage({ report } satisfies ThreadMessage));
}

async function importJob(url: string, hasTsx: boolean): Promise<unknown> {
  try {
    return await import(/* webpackIgnore: true */ /* @vite-ignore */ url);
  } catch (cause) {
    const { code = '', message } = (cause ?? {}) as NodeJS.ErrnoException;
    if (hasTsx || !isTypeScript(url) || !NO_LOADER.has(code)) throw cause;
    throw invalid(`launch: this Node cannot load the job by itself. For TypeScript, install tsx. ${message}`, cause);
  }
}

/**
 * Exits once the output is flushed, so that timers or servers that the module left behind do not keep the job running.
 */
async function exit(): Promise<never> {
  // One more turn of the event loop lets an ignored failure surface.
  await new Promise(setImmediate);
  await Promise.all(
    [process.stdout, process.stderr].map((stream) => new Promise((resolve) => stream.write('', resolve))),
  );
  process.exit(0);
}

async function serve(): Promise<void> {
  const [{ module, data, isPool }, { tsx }] = await Promise.all([readAssignment(), prepare()]);
  nameProgram(module);
  let loading: Promise<unknown> | undefined;
  const Copy = await copyLoadedBy(() => {
    loading = importJob(module, tsx !== undefined);
    // A job that cannot be loaded fails below, where the rank awaits it.
    return loading.catch(() => undefined);
  });
  if (Copy !== undefined) rank = new Copy(number, send);
  if (isPool) await rank.serve(() => loading!, data, launcherPort());
  else await rank.run(async () => mainOf(module, await loading), data);
  await exit();
}

process.on('uncaughtException', (thrown) => {
  if (process.listenerCount('uncaughtException') === 1) void rank.fail(thrown).then(exit);
});

// A job that can never finish ends as if it were awaited at the top level. In a bundle this file is CommonJS, which cannot do that.
process.once('beforeExit', () => {
  process.exitCode ??= UNSETTLED_AWAIT;
});
void serve();
