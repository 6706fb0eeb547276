/** What a rank sends and receives in an exchange, and how the exchange reaches its neighbours. */
import type { Status } from '../../backend/internal.js';
import type { DType } from '../../data/dtypes.js';
import type { Cells } from './cells.js';

/** One send or one receive. Those between two ranks match in their order. */
export interface Piece extends Cells {
  readonly peer: number;
  readonly dtype: DType;
  /** How an error names it, if the user listed it. */
  readonly name?: string;
}

export interface Pattern {
  readonly sends: readonly Piece[];
  readonly receives: readonly Piece[];
  /** Some cell is both sent and received. Every send is then packed before anything is written. */
  readonly overlaps: boolean;
  /**
   * Whether the exchange runs only inside a collective, which no rank begins until all have finished the previous
   * exchange.
   */
  readonly isCollective: boolean;
}

/** The pieces between this rank and one other, which travel as one message each way. Either message may be empty. */
export interface Neighbour {
  readonly rank: number;
  readonly sends: readonly Piece[];
  readonly receives: readonly Piece[];
}

/** Moves the messages of one exchange at a time: within a shared heap, or by the link's transfers. */
export interface ExchangePath {
  /** Packs and sends. Like `resume`, it may check for the neighbours `spinCount` times. */
  begin(spinCount: number): Status;
  resume(spinCount: number): Status;
  /** The ranks that the exchange under way is waiting for. */
  awaited(): number[];
  /** Frees its memory. Unless `isQuiet`, a neighbour may have yet to read this rank's last message. */
  free(isQuiet: boolean): void;
}
