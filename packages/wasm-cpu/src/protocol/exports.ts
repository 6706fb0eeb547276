/** The protocol's entry points, from `tools/kernels/wasm/protocol`. Addresses come back signed, and booleans as 0 or 1. */
import type { Cell, Status } from '@tutti/core/internal';

/** How a call's data moves. By `SharedHeap` it goes directly if every buffer is in the heap, and otherwise in stages. */
export enum Method {
  OnlyAgree,
  Inline,
  SharedHeap,
  /** `Inline` or `SharedHeap`, whichever the call's length calls for. */
  ByLength,
}

export interface ProtocolExports {
  readonly kernelTableBytes: () => number;
  readonly listKernels: (table: number) => void;
  readonly seatBytes: (size: number) => number;
  readonly stageBytes: () => number;

  readonly formatSeat: (seat: number) => void;
  readonly openSeat: (seat: number, rank: number, size: number, kernels: number, writing: number) => void;
  readonly addMember: (seat: number, member: number, itsSeat: number, asleep: number, worldRank: number) => void;
  readonly halt: (seat: number) => void;
  readonly closeSeat: (seat: number) => number;
  readonly stageOf: (seat: number) => number;
  readonly yieldStage: (seat: number) => number;
  readonly outboxOf: (seat: number) => number;
  readonly leftoversOf: (seat: number) => number;
  readonly outboxBytes: (seat: number) => number;

  readonly inlineBytesOf: (seat: number) => number;
  readonly haltedOf: (seat: number) => number;
  readonly voidedOf: (seat: number) => number;
  readonly trafficOf: (seat: number) => number;
  readonly numberOf: (seat: number) => number;
  readonly annotationOf: (seat: number) => number;
  readonly startsOf: (seat: number) => number;
  readonly start: (
    seat: number,
    method: Method,
    codes: number,
    count: number,
    root: number,
    input: number,
    output: number,
    spins: number,
  ) => Status;
  readonly resume: (seat: number, spins: number) => Status;
  readonly needsHelp: (seat: number) => number;
  readonly setRunner: (seat: number, writing: number) => void;
  readonly copyPiece: (target: number, source: number, bytes: number) => void;
  readonly isBusy: (seat: number, member: number, inBackground: number) => number;
  readonly prepareFence: (seat: number, member: number) => void;
  readonly hasArrived: (seat: number, member: number) => number;
  readonly descriptorOf: (seat: number, member: number) => number;
  readonly detailOf: (seat: number, member: number) => number;

  readonly headOf: (seat: number) => number;
  readonly isOpen: (seat: number, member: number) => number;
  readonly send: (
    seat: number,
    to: number,
    tag: number,
    typeId: number,
    count: number,
    offer: number,
    data: number,
  ) => Cell;
  readonly receive: (
    seat: number,
    from: number,
    tag: number,
    typeId: number,
    room: number,
    out: number,
    takesLoan: number,
    spins: number,
  ) => number;
  readonly sendPart: (seat: number, to: number, data: number, offset: number, left: number) => number;
  readonly reply: (seat: number, to: number, kind: Cell, offer: number) => number;
  readonly peek: (seat: number, from: number, spins: number) => Cell;
  readonly take: (seat: number, array: number, offset: number, repays: number) => void;
  readonly repay: (seat: number, from: number, bytes: number) => void;
  readonly copyLent: (seat: number, lent: number, array: number, offset: number, bytes: number) => number;
  readonly preview: (seat: number, from: number, seen: number, isFirst: number) => Cell;
  readonly messageBytes: (typeId: number, count: number) => number;
  readonly giveReceipt: (seat: number, from: number, offer: number) => number;
  readonly takeReceipt: (seat: number) => number;
}

/** The words of a cell, as `peek` and `preview` leave it. The count is a double. */
export const CellWord = { TAG: 1, TYPE: 2, BYTES: 3, COUNT: 4, OFFER: 6, LENT: 7, END: 8 } as const;
/** An annotation is a descriptor's last words, the length of the detail, and the detail. */
export const ANNOTATED_WORDS = 4;
