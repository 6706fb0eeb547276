/** What `launch` and its ranks tell each other. */
import type { Communicator } from '../api/types.js';
import { fromRecord, invalid, TuttiError, type ErrorRecord } from '../errors.js';
import { deserialize } from '../objects/deserialize.js';
import { messageOf, show } from '../wording.js';

export type RankFunction = (comm: Communicator, data: unknown) => unknown;

export interface Assignment {
  readonly module: string;
  readonly data: unknown;
}

/** The serialised result, or an error with its serialised cause. */
export type Report =
  { readonly value: Uint8Array } | { readonly error: ErrorRecord; readonly stack?: string; readonly cause: Uint8Array };

export function mainOf(url: string, module: unknown): RankFunction {
  const exported = (module as { default?: { default?: unknown } | null }).default;
  // CommonJS that a compiler has made of a module is itself the default export.
  const main = typeof exported === 'function' ? exported : (exported?.default ?? exported);
  if (typeof main === 'function') return main as RankFunction;
  throw invalid(`launch: the default export of ${url} must be a function, but is ${show(main)}.`);
}

export function errorFrom(rank: number, thrown: unknown): TuttiError {
  if (thrown instanceof TuttiError) return thrown;
  return new TuttiError('ERR_ABORTED', `rank ${rank} threw: ${messageOf(thrown)}`, { ranks: [rank], cause: thrown });
}

export function errorOf(report: Extract<Report, { error: unknown }>): TuttiError {
  const { cause, fields } = deserialize(report.cause) as { cause: unknown; fields?: object };
  const error = fromRecord(report.error, fields === undefined ? cause : Object.assign(cause as object, fields));
  return Object.assign(error, { stack: report.stack ?? error.stack });
}
