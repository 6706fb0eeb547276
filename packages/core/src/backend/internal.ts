/** How core reaches the protocol of a shared heap without an operation or a plan in between. */
import { platform } from '#platform';
import type { TypedArray } from '../data/dtypes.js';
import type { Engine } from './engine.js';
import type { Route } from './link.js';
import type { Machine } from './machine.js';

export { piecesOf } from '../data/bytes.js';
export { GETTERS, lengthOf } from '../data/getters.js';
export { MIN_HEAP_BYTES } from '../limits.js';
export { DESCRIPTOR_WORDS, MAX_DETAIL_BYTES } from './engine.js';
export type { Engine, EngineCall, EnginePlan, Outcome, Statement } from './engine.js';
export type { CpuQuota, Machine, MemoryLimit, ProcessIdentity, ProcessState } from './machine.js';

/** What this machine and runtime allow. */
export const machine: Machine = platform.machine;

/** An `Outcome` as the protocol returns it. */
export enum Status {
  Done,
  Waiting,
  Working,
  Agreed,
  Mismatch,
}

/** What a cell of a ring holds. */
export enum Cell {
  Empty,
  /** A whole message. */
  Eager,
  /** The envelope of a short message that is too long for a cell. Its parts follow at once. */
  Opening,
  /** The envelope of a message whose bytes wait for its receive: in a plain array, or at the address that it lends. */
  Offer,
  Loan,
  Part,
  /** The answers to an offer: send its parts, or the lent bytes have been copied. */
  Accept,
  Taken,
}

/** What a communicator can do directly when all its ranks share one heap. */
export interface HeapAccess {
  readonly shortPath: ShortPath;
  readonly rings: Rings;
  /** Allocates this rank's zeroed part of a window. Gives nothing, or throws `ERR_OUT_OF_MEMORY`, if the heap is full. */
  expose(bytes: number): WindowPart | undefined;
  /** The address of a word that is not 0 once any member has failed. */
  readonly haltedAt: number;
  /**
   * The address of a word that is not 0 while a member sleeps. Whoever has news for a sleeping member must call `wake`.
   */
  asleepAt(member: number): number;
  wake(member: number): void;
  /**
   * Gives a borrowed block back once every member has closed the communicator, so that they can read it until then. The
   * block must have at least 64 KiB, as only whole pages can be freed by another rank. Its first 8 bytes are overwritten.
   */
  giveBackAtEnd(block: Uint8Array): void;
  /** The bytes that the communicator's collectives and rings have sent to other ranks and received from them. */
  traffic(): readonly [sent: number, received: number];
}

/** Gives each communicator within a shared heap its engine. */
export interface HeapEngines {
  /** Sets aside this rank's seat in a future communicator, and returns the seat's address. */
  reserve(): number;
  /** Frees a seat that no communicator will use. */
  release(seat: number): void;
  /** `seats` holds what each member reserved. */
  open(route: Route, seats: readonly number[]): Engine & HeapAccess;
}

/**
 * Brackets each access to the parts of a window on a shared heap. The gate shuts once any rank has failed, and
 * `Engine.halt` waits for the peers that are inside it, so that no peer writes a failed rank's part afterwards.
 */
export interface Gate {
  readonly isOpen: boolean;
  /** Returns false if the gate has shut. Otherwise `leave` must follow, with no code of the user's between. */
  enter(): boolean;
  /** Returns false if the gate has shut meanwhile. The access may then be partly done, and what it read is void. */
  leave(): boolean;
}

/** This rank's part of one window. */
export interface WindowPart {
  /** The part's bytes, aligned for any element. */
  readonly local: Uint8Array;
  /** Present if the part is in a shared heap. Otherwise peers reach it by notes. */
  readonly shared?: SharedPart;
  /** Unless `quiet`, a peer may still reach this rank's part, which must then stay valid. */
  close(quiet: boolean): void;
}

/** How the ranks of a shared heap reach each other's parts of a window. */
export interface SharedPart {
  readonly address: number;
  /** Takes every rank's address and length in bytes. */
  open(addresses: readonly number[], lengths: readonly number[]): { parts: Uint8Array[]; gate: Gate };
}

/** Starts collectives from a few integers. `Engine.advance` goes on with one that has not finished. */
export interface ShortPath {
  /**
   * One element in the heap, viewed as a number and as a bigint. A call that reduces a scalar passes it as its input
   * and its output.
   */
  readonly number: Float64Array;
  readonly bigint: BigInt64Array;
  /** Gives the next call the last four words of a descriptor, and its detail. */
  annotate(descriptor: Int32Array, detail: Uint8Array): void;
  /** Begins the next round. `codes` is the descriptor's first word. It checks for each peer up to `spins` times. */
  start(
    codes: number,
    count: number,
    root: number,
    input: TypedArray | undefined,
    output: TypedArray | undefined,
    spins: number,
  ): Status;
  /** Goes on with the call that `start` began. `Working` means that the call advanced but has not finished. */
  resume(input: TypedArray | undefined, output: TypedArray | undefined, spins: number): Status;
}

/** A lent message, and how far it has been copied. */
export interface Loan {
  readonly from: number;
  readonly offer: number;
  readonly lent: number;
  readonly bytes: number;
  readonly copied: number;
  /** The progress thread has given the sender a receipt, which stands for `Taken`. */
  readonly hasReceipt: boolean;
}

/**
 * The receives that a progress thread knows of, in the order in which they were posted. While the rank computes, the
 * thread works out which cells in the rings they will match, and copies the lent messages. It takes no cell out of a
 * ring.
 */
export interface PostedReceives {
  readonly size: number;
  /** The progress thread keeps off the list between `lock` and `unlock`. Pairs of them may nest. */
  lock(): void;
  unlock(): void;
  /**
   * A negative `from` or `tag` matches any. `out` must be in the heap. Without it the thread copies nothing, and the
   * receive is listed only to keep the order of matching.
   */
  addReceive(key: object, from: number, tag: number, typeId: number, out: TypedArray | undefined): void;
  /** Adds a message that has been matched already. */
  addLoan(key: object, loan: Loan, out: TypedArray): void;
  /**
   * Returns the message that is being copied for a key, if any. The caller of this, `setCopied` or `remove` must hold
   * the lock.
   */
  loanOf(key: object): Loan | undefined;
  setCopied(key: object, bytes: number): void;
  remove(key: object): void;
  clear(): void;
}

/** One communicator's rings, from each rank to each. Nothing here waits for room. */
export interface Rings {
  /** Absent without a progress thread. */
  readonly posted: PostedReceives | undefined;
  /** The offer of a lent message that its receiver's progress thread has copied, or 0 if there is no such news. */
  takeReceipt(): number;
  /** False once some rank has failed, or `rank` has closed the communicator. */
  isOpen(rank: number): boolean;
  /** Whether an array is in the heap. */
  isLendable(data: TypedArray): boolean;
  /**
   * Returns the kind of cell that it has sent, or `Empty` if the ring is full. `offer` is the number by which answers
   * name the message. If it is 0, only a whole message is sent, and only if `isOpen`.
   */
  send(to: number, tag: number, typeId: number, data: TypedArray, offer: number): Cell;
  /**
   * As `peek`, but if the cell is a short message (or with `takesLoan` a lent one) that matches and fits, takes it and
   * returns its count.
   * Otherwise it returns the cell's kind with its bits inverted. A negative `tag` matches any.
   */
  receive(from: number, tag: number, typeId: number, out: TypedArray, takesLoan: boolean, spins: number): number;
  /** Returns how many bytes from `offset` on it has sent: none if the ring is full. */
  sendPart(to: number, data: TypedArray, offset: number): number;
  /** Returns false if the ring is full. */
  reply(to: number, kind: Cell.Accept | Cell.Taken, offer: number): boolean;
  /**
   * Checks up to `spins` times for a cell from one rank or, if `from` is negative, from any. The fields below then
   * describe the cell.
   */
  peek(from: number, spins: number): Cell;
  readonly from: number;
  readonly tag: number;
  readonly typeId: number;
  readonly count: number;
  /** The bytes of the cell's own payload. */
  readonly bytes: number;
  readonly offer: number;
  /** The address that a `Loan` lends. */
  readonly lent: number;
  /**
   * Removes the cell that `peek` found, and copies any payload to a byte offset of `into`. With `repays`, it calls
   * `repay` too.
   */
  take(into: TypedArray | undefined, offset: number, repays: boolean): void;
  /** Returns credit to a sender, once a short message of `bytes` has been received. */
  repay(from: number, bytes: number): void;
  /** Copies part of a lent message to the same offset of `into`. Returns false if its sender may have changed it. */
  copyLent(lent: number, into: TypedArray, offset: number, bytes: number): boolean;
}
