/** What `launch` and its ranks tell each other. */
import type { Communicator } from '../communicator/types.js';
import { fromRecord, invalid, TuttiError, type ErrorRecord } from '../../errors.js';
import type { Packed } from '../../data/objects/format.js';
import { unpackThrown } from '../../data/objects/deserialize.js';
import { messageOf, show } from '../../wording.js';

export type RankFunction = (comm: Communicator, data: unknown) => unknown;

/** The `data` of `launch` or `spawn`, and whether the ranks are threads, which may share memory with their caller. */
export interface RankData extends Packed {
  readonly amongThreads: boolean;
}

export interface Assignment {
  readonly module: string;
  readonly data: RankData;
  readonly isPool: boolean;
}

/** The serialised result, or an error with its serialised cause. */
export type Report =
  { readonly value: Packed } | { readonly error: ErrorRecord; readonly stack?: string; readonly cause: Uint8Array };

export function mainOf(url: string, module: unknown): RankFunction {
  const exported = (module as { default?: { default?: unknown } | null }).default;
  // CommonJS that a compiler has made of a module is itself the default export.
  const main = typeof exported === 'function' ? exported : (exported?.default ?? exported);
  if (typeof main === 'function') return main as RankFunction;
  throw invalid(`launch: the default export of ${url} must be a function, but is ${show(main)}.`);
}

/** A pool's module: the object that has its methods, and its default export. */
export function methodsOf(module: unknown): { methods: object; setUp: RankFunction | undefined } {
  const whole = module as { default?: unknown };
  // CommonJS is itself the default export.
  const isCommonJs = typeof whole.default === 'object' && whole.default !== null;
  const methods = isCommonJs ? { ...whole, default: undefined, ...(whole.default as object) } : whole;
  if (methods.default === undefined || typeof methods.default === 'function')
    return { methods, setUp: methods.default as RankFunction | undefined };
  throw invalid(`spawn: the module's default export must be a function or absent, but is ${show(methods.default)}.`);
}

function isTuttiError(thrown: unknown): thrown is TuttiError {
  try {
    return thrown instanceof TuttiError;
  } catch {
    // It is a revoked Proxy.
    return false;
  }
}

export function errorFrom(rank: number, thrown: unknown): TuttiError {
  if (isTuttiError(thrown)) return thrown;
  return new TuttiError('ERR_ABORTED', `rank ${rank} threw: ${messageOf(thrown)}`, { ranks: [rank], cause: thrown });
}

export function errorOf(report: Extract<Report, { error: unknown }>): TuttiError {
  const error = fromRecord(report.error, unpackThrown(report.cause));
  return Object.assign(error, { stack: report.stack ?? error.stack });
}
