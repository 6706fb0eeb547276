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
  | 'ERR_REMOTE';

/** Every error that Tutti throws or rejects with. */
export class TuttiError extends Error {
  readonly code: ErrorCode;
  /** The ranks at fault, where they are known. */
  readonly ranks: readonly number[];

  constructor(code: ErrorCode, message: string, options: { ranks?: readonly number[]; cause?: unknown } = {}) {
    super(`${code}: ${message}`, options.cause === undefined ? undefined : { cause: options.cause });
    this.code = code;
    this.ranks = options.ranks ?? [];
  }

  static {
    this.prototype.name = 'TuttiError';
  }
}

/** An error as it travels to another rank. */
export interface ErrorRecord {
  readonly code: ErrorCode;
  readonly message: string;
  readonly ranks: readonly number[];
}

const LONGEST_MESSAGE = 16_384;

export function toRecord({ code, message, ranks }: TuttiError): ErrorRecord {
  return { code, message: message.slice(code.length + 2, LONGEST_MESSAGE), ranks };
}

export function fromRecord({ code, message, ranks }: ErrorRecord, cause?: unknown): TuttiError {
  return new TuttiError(code, message, { ranks, cause });
}

export function invalid(message: string, cause?: unknown): TuttiError {
  return new TuttiError('ERR_INVALID_ARGUMENT', message, { cause });
}
