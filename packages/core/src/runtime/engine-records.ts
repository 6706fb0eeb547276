/** How a call's statements and its outcome pass between a rank and its progress thread. */
import type { Outcome, Statement } from '../backend/engine.js';

export const OUTCOMES: readonly Outcome[] = ['done', 'agreed', 'mismatch'];

/** A statement as JSON. Its detail is in base64, so that those of the largest world fit in one record. */
export interface StatementRecord {
  readonly descriptor: number[];
  readonly detail: string;
}

export const statementRecord = ({ descriptor, detail }: Statement): StatementRecord => ({
  descriptor: [...descriptor],
  detail: btoa(String.fromCharCode(...detail)),
});

export const statementFrom = ({ descriptor, detail }: StatementRecord): Statement => ({
  descriptor: Int32Array.from(descriptor),
  detail: Uint8Array.from(atob(detail), (byte) => byte.charCodeAt(0)),
});
