/** An engine runs the agreement round that opens every collective, and for most calls moves the data too. */
import type { ElementType, TypedArray } from '../data/dtypes.js';
import type { KernelOp } from '../data/ops/reduction.js';

/** The collectives on buffers, by the names of their methods. */
export type CollectiveName =
  | 'allReduce'
  | 'reduce'
  | 'broadcast'
  | 'allGather'
  | 'gather'
  | 'scatter'
  | 'reduceScatter'
  | 'allToAll'
  | 'scan'
  | 'exclusiveScan'
  | 'barrier';

/** How a collective lays out its data. A block is `count` elements. */
export interface Collective {
  readonly name: CollectiveName | 'compose';
  readonly id: number;
  readonly reduces: boolean;
  /** Whose inputs make up a rank's output: everyone's, the root's, or those of ranks up to it or below it. */
  readonly from: 'all' | 'root' | 'upTo' | 'below' | 'none';
  readonly onlyRootReceives: boolean;
  /** The input has a block for each rank, of which rank r gets block r. */
  readonly splitsInput: boolean;
  /** The output has a block from each rank. */
  readonly joinsOutput: boolean;
}

/** A descriptor is this many 32-bit words, of which the first `COMPARED_WORDS` must be equal on every rank. */
export const DESCRIPTOR_WORDS = 7;
/** How many of a descriptor's words must be equal on every rank. */
export const COMPARED_WORDS = 5;
/** The longest `detail` of a plan. */
export const MAX_DETAIL_BYTES = 240;

/** What follows from a call's arguments apart from its buffers. Equal calls may share one. */
export interface Plan {
  readonly collective: Collective;
  readonly type: ElementType;
  readonly count: number;
  readonly root: number;
  readonly kernel: KernelOp | undefined;
  /**
   * The engine itself runs `inline` and `shared-heap`. For any other algorithm a heap's engine only runs the agreement.
   */
  readonly algorithm: string;
  /** This rank's output is made of the inputs of the ranks from `firstSource` up to, but not including, `endSource`. */
  readonly firstSource: number;
  readonly endSource: number;
  readonly descriptor: Int32Array;
  /**
   * Whether the descriptor's words past `COMPARED_WORDS` must sum to zero over the ranks. Otherwise they may hold a
   * scalar for `preMulSum`.
   */
  readonly balanced: boolean;
  /** Text about the call that peers show after a mismatch. */
  readonly detail: Uint8Array;
}

/** A plan as the rank's own thread has it. */
export interface EnginePlan extends Plan {
  /** The lengths of the blocks, where they differ. A buffer that is not divided has one count. */
  readonly blocks: { readonly input: readonly number[]; readonly output: readonly number[] } | undefined;
  /** Neither a buffer nor a scalar of the call is outside host memory. */
  readonly onHost: boolean;
}

/** One collective, as an engine sees it. */
export interface EngineCall {
  readonly plan: EnginePlan;
  /** Absent where this rank gives or gets nothing. They overlap only as the same block. */
  readonly input: TypedArray | undefined;
  readonly output: TypedArray | undefined;
  /** For a bucket: the engine copies each of `views` into its slot before the call runs, and back afterwards. */
  readonly packing: Packing | undefined;
}

/** The arrays of a bucket, and the part of the bucket that holds each. */
export interface Packing {
  readonly views: readonly Uint8Array[];
  readonly slots: readonly Uint8Array[];
}

/** What a rank announces in a round: its call's descriptor, and a text for errors. */
export interface Statement {
  readonly descriptor: Int32Array;
  readonly detail: Uint8Array;
}

/**
 * `working` means that the call advanced and wants another turn, `agreed` that its data is left to core, and `done`
 * that the data has moved too.
 */
export type Outcome = 'waiting' | 'working' | 'agreed' | 'done' | 'mismatch';

/**
 * Runs the collectives of one communicator: on a shared heap, or else by notes and transfers. Later calls may begin
 * behind a call that the engine takes whole, and it runs them in their order.
 */
export interface Engine {
  /** The longest input that travels with the agreement. */
  readonly inlineBytes: number;
  /** Whether all the communicator's ranks share one heap. */
  readonly sharesHeap: boolean;
  /** Whether the engine could run all of a call, data included, without the rank's thread. */
  takesWhole(call: EngineCall): boolean;
  /** Announces the next round, numbered from 1. A call of `advance` follows at once. */
  begin(call: EngineCall, round: number): void;
  /** Does a bounded amount of work, and never sleeps. It may check for a peer up to `spins` times. */
  advance(call: EngineCall, spins: number): Outcome;
  /** What a rank stated in this round. Valid after `agreed` or `mismatch`. */
  statement(rank: number): Statement;
  /** Whether a rank is known to have begun this round. */
  hasArrived(rank: number): boolean;
  /** Stops for good. Returns false, and is asked again, while a peer may still touch this rank's buffers. */
  halt(): boolean;
  close(): void;
}
