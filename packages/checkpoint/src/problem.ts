/** What a rank's own work on the disk throws. `Team` turns it into the error that every rank gets. */
import type { ErrorCode } from '@tutti/core';

/** The kinds of error that some caller handles. */
export type Kind = 'damage' | 'stall' | 'another job';

export class Problem extends Error {
  constructor(
    message: string,
    readonly kind?: Kind,
    readonly code: ErrorCode = 'ERR_CHECKPOINT',
  ) {
    super(message);
  }
}

/** A file of a checkpoint is not as it was saved, or cannot be read by this release. */
export class Damage extends Problem {
  constructor(path: string, what: string) {
    super(`${path} ${what}.`, 'damage');
  }
}

export const hasCode = (error: unknown, ...codes: string[]): boolean =>
  codes.includes((error as NodeJS.ErrnoException | undefined)?.code ?? '');
