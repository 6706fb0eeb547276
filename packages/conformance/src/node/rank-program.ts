/** What each thread or process of a job runs. */
import { readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import type { Backend } from '@tutti/core';
import { logEvent } from './event-log.js';
import type { Assignment } from './job.js';
import { isBackend } from './options.js';
import { describe, Ranks } from './ranks.js';
import type { Event } from './world.js';

const { attempt, module, exportName, log } = JSON.parse(readFileSync(process.argv[2], 'utf8'), (name, value: unknown) =>
  // JSON writes Infinity as null.
  name === 'timeoutMs' ? (value ?? Infinity) : value,
) as Assignment;

const writer = `rank-${process.env.TUTTI_RANK}`;
const tell = (event: Event): void => logEvent(log, writer, event);

function choose(namespace: Record<string, unknown>): Backend | string {
  // CommonJS has its exports inside the default one.
  const inner = isBackend(namespace.default) ? undefined : (namespace.default as object | undefined);
  const all: Record<string, unknown> = { ...namespace, ...inner };
  const names = Object.keys(all).filter((name) => isBackend(all[name]));
  const name = exportName ?? (names.length === 1 ? names[0] : 'default');
  if (names.includes(name)) return all[name] as Backend;
  if (names.length === 0) return 'exports no Backend, which is an object with `name`, `probe` and `open`.';
  const problem = exportName === undefined ? 'exports several backends' : `exports no backend called ${exportName}`;
  return `${problem}. Choose from ${names.join(', ')} with --export or \`exportName\`.`;
}

// Some scenarios stall on purpose, and any other stall ends in an error that says the same as its warning.
const printers = process.listeners('warning');
process.removeAllListeners('warning').on('warning', (warning) => {
  if (warning.name !== 'TuttiWarning') for (const print of printers) print(warning);
});
// The job is stopped from outside. A rank that ended sooner would only make its peers fail too.
setInterval(() => {}, 60_000);

const backend = await import(pathToFileURL(module).href).then(
  choose,
  (thrown) => `cannot be loaded: ${describe(thrown)}`,
);
if (typeof backend === 'string') tell({ kind: 'unloadable', text: `${module} ${backend}` });
else new Ranks(attempt, tell).start(backend);
