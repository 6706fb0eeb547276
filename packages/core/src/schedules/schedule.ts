/** Algorithms are data: a pure function from a call's shape to one rank's steps. */
import type { CollectiveName } from '../backend/engine.js';
import type { FoldStep, Operand, Schedule, Span, Step } from '../backend/steps.js';

export type { FoldStep, Operand, Schedule, Span, Step };

/** Stands for the owner of an operand that is already a partial result. */
export const PARTIAL = -1;

export interface Shape {
  readonly rank: number;
  readonly size: number;
  readonly root: number;
  /** The block of the input that is meant for a rank, or all of it where the input is not split. */
  readonly input: (rank: number) => Span;
  /** The block of the output that comes from a rank, or all of it where the output is not joined. */
  readonly output: (rank: number) => Span;
  /**
   * The length of any rank's block. It does not apply to allToAll with counts, where only a block's sender and receiver
   * know that.
   */
  readonly countOf: (rank: number) => number;
}

/**
 * Writes one rank's steps for a collective. The input and output may be the same block, so the steps must finish
 * reading the input before they write there.
 */
export type Build = (shape: Shape, steps: Builder) => void;

export interface Algorithm {
  readonly name: string;
  /** How it folds: all ranks in one pass; in rank order through partial results of the dtype; or in another order. */
  readonly order: 'onePass' | 'chained' | 'any';
  /**
   * What a rank holds in scratch for each segment, which limits the segment's length: a block from every rank, a slice
   * of a block from every rank, or one block.
   */
  readonly holds: (collective: CollectiveName) => 'blocks' | 'slices' | 'one';
  /** Whether it can run allToAll with counts. */
  readonly pairwise?: boolean;
  /**
   * A segment's length and how many segments are in flight, if the algorithm sets those itself and `holds` does not.
   */
  readonly pipeline?: { readonly segmentLength: number; readonly depth: number };
  /** Whether its partial results are in f32, and so longer than the narrow floats that they come from. */
  readonly widens?: boolean;
  readonly builds: Partial<Record<CollectiveName, Build>>;
}

const WAIT: Step = { kind: 'wait' };
const NOTHING: Span = { region: 'scratch', offset: 0, count: 0 };

/** Collects steps, and drops those that move nothing. */
export class Builder implements Schedule {
  readonly steps: Step[] = [];
  scratch = 0;

  reserve(count: number): Span {
    this.scratch += count;
    return { region: 'scratch', offset: this.scratch - count, count };
  }

  send(peer: number, span: Span): void {
    if (span.count > 0) this.steps.push({ kind: 'send', peer, span });
  }

  recv(peer: number, span: Span): Span {
    if (span.count > 0) this.steps.push({ kind: 'recv', peer, span });
    return span;
  }

  /** An empty message to one rank, and one from another. */
  signal(to: number | undefined, from: number | undefined): void {
    if (from !== undefined) this.steps.push({ kind: 'recv', peer: from, span: NOTHING });
    if (to !== undefined) this.steps.push({ kind: 'send', peer: to, span: NOTHING });
  }

  wait(): void {
    if (this.steps.length > 0 && this.steps.at(-1) !== WAIT) this.steps.push(WAIT);
  }

  copy(from: Span, to: Span): void {
    if (from.count > 0) this.steps.push({ kind: 'copy', from, to });
  }

  fold(mode: FoldStep['mode'], sources: readonly Operand[], ...targets: Span[]): void {
    if (targets[0].count > 0) this.steps.push({ kind: 'fold', sources, targets, mode });
  }
}

export function within(span: Span, offset: number, count: number): Span {
  return { region: span.region, offset: span.offset + offset, count };
}

/** Slices `first` up to `end` of a span that is cut into `parts` nearly equal ones. */
export function slice(span: Span, parts: number, first: number, end = first + 1): Span {
  const start = Math.floor((span.count * first) / parts);
  return within(span, start, Math.floor((span.count * end) / parts) - start);
}

/** The other ranks, starting with the next one, so that they do not all turn to the same rank first. */
export function peersOf({ rank, size }: Pick<Shape, 'rank' | 'size'>): number[] {
  return Array.from({ length: size - 1 }, (_, i) => (rank + 1 + i) % size);
}

/** Receives a block from each of the first `end` ranks, and returns them in rank order with `own` as this rank's. */
export function collect({ rank }: Shape, steps: Builder, own: Span, end: number): Operand[] {
  return Array.from({ length: end }, (_, from) => [
    from === rank ? own : steps.recv(from, steps.reserve(own.count)),
    from,
  ]);
}
