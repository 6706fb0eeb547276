/** How a call's statements and its outcome pass between a rank and its progress thread. */
import type { Outcome, Statement } from '../backend/engine.js';

export const OUTCOMES: readonly Outcome[] = ['done', 'agreed', 'mismatch'];

/** A statement as JSON. */
export interface StatementRecord {
  readonly descriptor: number[];
  readonly detail: number[];
}

export const statementRecord = ({ descriptor, detail }: Statement): StatementRecord => ({
  descriptor: [...descriptor],
  detail: [...detail],
});

export const statementFrom = ({ descriptor, detail }: StatementRecord): Statement => ({
  descriptor: Int32Array.from(descriptor),
  detail: Uint8Array.from(detail),
});
