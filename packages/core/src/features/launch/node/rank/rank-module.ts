/** The program of a rank under `launch` or `spawn` in Node. */
import { fileURLToPath } from 'node:url';
import { invalid } from '../../../../errors.js';
import { LaunchedRank } from '../../launched-rank.js';
import { mainOf, type Report } from '../../reports.js';
import { copyLoadedBy } from '../copies.js';
import { isTypeScript, type Loader } from '../find-loader.js';
import type { ThreadMessage } from '../threads.js';
import { launcherPort, readAssignment } from './from-launcher.js';
import { prepare, thread } from './prepare.js';
import { importByVite } from './typescript.js';

/** How Node refuses TypeScript: all of it, or what it cannot merely strip of its types. */
const NO_LOADER =
  /^ERR_(UNKNOWN_FILE_EXTENSION|UNSUPPORTED_TYPESCRIPT_SYNTAX|UNSUPPORTED_NODE_MODULES_TYPE_STRIPPING)$/;

const number = Number(process.env.TUTTI_RANK);
let rank = new LaunchedRank(number, send);

function send(report: Report): Promise<unknown> {
  if (thread === undefined) return new Promise((resolve) => process.send!(report, resolve));
  return Promise.resolve(thread.port.postMessage({ report } satisfies ThreadMessage));
}

async function importJob(url: string, loader: Loader | undefined): Promise<unknown> {
  try {
    return await (loader?.name === 'vite'
      ? importByVite(loader, fileURLToPath(url))
      : import(/* webpackIgnore: true */ /* @vite-ignore */ url));
  } catch (cause) {
    const { code = '', message } = (cause ?? {}) as NodeJS.ErrnoException;
    if (loader !== undefined || !isTypeScript(url) || !(NO_LOADER.test(code) || code === 'ERR_MODULE_NOT_FOUND'))
      throw cause;
    throw invalid(
      `launch: this Node cannot load the job by itself. For TypeScript, install tsx or @tutti/cli. ${message}`,
      cause,
    );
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
  const [{ module, data, isPool }, { loader }] = await Promise.all([readAssignment(), prepare()]);
  let loading: Promise<unknown> | undefined;
  // A job that cannot be loaded fails below, in `run`.
  const Copy = await copyLoadedBy(() => (loading = importJob(module, loader)).catch(() => undefined));
  if (Copy !== undefined) rank = new Copy(number, send);
  if (isPool) await rank.serve(() => loading!, data, launcherPort());
  else await rank.run(async () => mainOf(module, await loading), data);
  await exit();
}

process.on('uncaughtException', (thrown) => {
  if (process.listenerCount('uncaughtException') === 1) void rank.fail(thrown).then(exit);
});

// 13 is Node's status for a top-level await that never settles. In a bundle this file is CommonJS, and cannot have one.
process.once('beforeExit', () => (process.exitCode ??= 13));
void serve();
