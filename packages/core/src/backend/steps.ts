/** The steps that a schedule is made of. Core runs them over a link, and a fabric runs them on its device. */

/** A run of records in one of a call's buffers. A record is one element, unless a custom op has a `width`. */
export interface Span {
  /** Which buffer it is in. */
  readonly region: 'input' | 'output' | 'scratch';
  /** Where it starts, in records. */
  readonly offset: number;
  /** How many records it has. */
  readonly count: number;
}

/** A source of a fold, and the rank whose untouched input it holds, which decides its `preMulSum` scalar. */
export type Operand = readonly [span: Span, owner: number];

/** The step of a schedule that reduces. */
export interface FoldStep {
  /** Tells this step from the other kinds. */
  readonly kind: 'fold';
  /** What is reduced, from left to right. */
  readonly sources: readonly Operand[];
  /** Where the result goes. */
  readonly targets: readonly Span[];
  /** A `partial` fold will be folded again, so `avg` divides only in a `final` one. `prefixes` has a target per source. */
  readonly mode: 'partial' | 'final' | 'prefixes';
}

/**
 * Steps run in order. A send or receive only starts, and `wait` holds the rest until all those started have finished,
 * as does the schedule's end. Messages between two ranks match in order.
 */
export type Step =
  | { readonly kind: 'send' | 'recv'; readonly peer: number; readonly span: Span }
  | { readonly kind: 'copy'; readonly from: Span; readonly to: Span }
  | FoldStep
  | { readonly kind: 'wait' };

/** One rank's steps in a collective, and the scratch memory that they need. */
export interface Schedule {
  /** The steps, in order. */
  readonly steps: readonly Step[];
  /** How many records of scratch memory they need. */
  readonly scratch: number;
}
