/** One start of a world, as `checkBackend` sees it. A rank's steps are to open, to run each scenario, and to close. */
import type { Mode } from './options.js';

export interface Attempt {
  readonly mode: Mode;
  readonly size: number;
  readonly names: readonly string[];
  /** The time limit of each step. */
  readonly timeoutMs: number;
}

export type Event =
  /** The rank has finished its next step. */
  | { readonly kind: 'stepped'; readonly rank: number }
  /** Without a rank, the ranks share the thread in which something was thrown. */
  | { readonly kind: 'failed'; readonly rank?: number; readonly text: string }
  /** The backend's `probe` has refused, or its module gives no backend. */
  | { readonly kind: 'refused' | 'unloadable'; readonly text: string };

export interface World {
  /** All that has happened so far. */
  events(): readonly Event[];
  /** Ends every rank, whatever it is doing. */
  stop(): Promise<void>;
}
