import { messageOf } from './wording.js';

/** What went wrong. The manual's page on failures says what each code does to the communicator. */
export type ErrorCode =
  | 'ERR_INVALID_ARGUMENT'
  | 'ERR_BUFFER_BUSY'
  | 'ERR_UNSUPPORTED'
  | 'ERR_OUT_OF_MEMORY'
  | 'ERR_CLOSED'
  | 'ERR_MISMATCH'
  | 'ERR_PEER_LOST'
  | 'ERR_TIMEOUT'
  | 'ERR_DEADLOCK'
  | 'ERR_ABORTED'
  | 'ERR_NATIVE'
  | 'ERR_NO_BACKEND'
  | 'ERR_RENDEZVOUS'
  | 'ERR_NO_QUORUM'
  | 'ERR_REMOTE'
  | 'ERR_CHECKPOINT';

/** The key of an error's message without its code. It is registered, since a program may have several copies of core. */
const REASON = Symbol.for('tutti.reason');

/** Every error that Tutti throws or rejects with. */
export class TuttiError extends Error {
  /** What kind of error this is. The message starts with it too. */
  readonly code: ErrorCode;
  /** The ranks at fault, where they are known. */
  readonly ranks: readonly number[];

  /** Makes an error whose message is `code`, a colon, and then `message`. */
  constructor(code: ErrorCode, message: string, options: { ranks?: readonly number[]; cause?: unknown } = {}) {
    super(`${code}: ${message}`, options.cause === undefined ? undefined : { cause: options.cause });
    this.code = code;
    this.ranks = options.ranks ?? [];
    Object.defineProperty(this, REASON, { value: message });
  }

  static {
    this.prototype.name = 'TuttiError';
  }
}

/** An error's message without the code that a `TuttiError` puts first, for use within another message. */
export function reasonOf(thrown: unknown): string {
  const message = messageOf(thrown);
  const { code, [REASON]: reason } = Object(thrown) as { code?: unknown; [REASON]?: string };
  // If the user has changed the message, all of it is kept.
  return reason !== undefined && message === `${String(code)}: ${reason}` ? reason : message;
}

const transients = new WeakSet<TuttiError>();

/** Marks an error of starting up as one that a retry may avoid, as when a rank was lost and is being replaced. */
export function transient(error: TuttiError): TuttiError {
  transients.add(error);
  return error;
}

export const isTransient = (thrown: unknown): thrown is TuttiError => transients.has(thrown as TuttiError);

/** An error as it travels to another rank. */
export interface ErrorRecord {
  readonly code: ErrorCode;
  readonly message: string;
  readonly ranks: readonly number[];
  readonly isTransient?: boolean;
}

const LONGEST_MESSAGE = 16_384;

export function toRecord(error: TuttiError): ErrorRecord {
  const { code, ranks } = error;
  const record = { code, message: reasonOf(error).slice(0, LONGEST_MESSAGE), ranks };
  return isTransient(error) ? { ...record, isTransient: true } : record;
}

export function fromRecord(record: ErrorRecord, cause?: unknown): TuttiError {
  const error = new TuttiError(record.code, record.message, { ranks: record.ranks, cause });
  return record.isTransient === true ? transient(error) : error;
}

/** The error for a wrong argument. */
export function invalid(message: string, cause?: unknown): TuttiError {
  return new TuttiError('ERR_INVALID_ARGUMENT', message, { cause });
}
