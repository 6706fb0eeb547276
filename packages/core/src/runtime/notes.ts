/**
 * The format of notes: the short messages that core sends between ranks for its own purposes, and that need no receive.
 */
import type { ErrorRecord } from '../errors.js';

export enum NoteKind {
  Control,
  /** Statements of an agreement round: first owner, how many, round. */
  Statements,
  /** A point-to-point message with its bytes: tag, dtype, count. */
  Eager,
  /** The envelope of a message whose bytes wait for its receive: tag, dtype, count. The body is the offer's number. */
  Offer,
  /** The receiver of an offer is ready for it: 0, how many of its pieces have been granted in all, and the offer. */
  Grant,
  /** An access to a window that its target serves, and the answer: the window, what is asked, and an offset. */
  WindowRequest,
  WindowReply,
  /** JSON from one rank's device to another's. It belongs to no communicator. */
  Device,
  /** Part of a batch of a service's records: the service, 0, and the whole batch's length. */
  ServiceBatch,
  /** The sender has finished more of the receiver's records: the service, their count and their bytes. */
  ServiceCredit,
  /** The sender has cancelled one of its calls: the service, the call's number, and 1 if it has timed out. */
  ServiceCancel,
  /** A question of `tutti status` or an answer, between progress threads: which it is, 0, and the question's number. */
  Status,
}

/** A note starts with its kind, the sender's number for the communicator, and three numbers that the kind defines. */
export interface Note {
  readonly kind: NoteKind;
  readonly replyTo: number;
  readonly a: number;
  readonly b: number;
  readonly c: number;
  readonly body: Uint8Array;
}

const HEAD_BYTES = 24;
const head = new Uint8Array(HEAD_BYTES);
const fields = new DataView(head.buffer);

/** Returns a note's head, in bytes that the next call overwrites. */
export function writeHead(kind: NoteKind, replyTo: number, a: number, b: number, c: number): Uint8Array {
  fields.setUint32(0, kind, true);
  fields.setUint32(4, replyTo, true);
  fields.setUint32(8, a, true);
  fields.setUint32(12, b, true);
  fields.setFloat64(16, c, true);
  return head;
}

export function readNote(bytes: Uint8Array): Note {
  const view = new DataView(bytes.buffer, bytes.byteOffset, HEAD_BYTES);
  return {
    kind: view.getUint32(0, true),
    replyTo: view.getUint32(4, true),
    a: view.getUint32(8, true),
    b: view.getUint32(12, true),
    c: view.getFloat64(16, true),
    body: bytes.subarray(HEAD_BYTES),
  };
}

/**
 * Where a rank can be reached in a future communicator: the context number that it has reserved, and its seat on a
 * shared heap.
 */
export interface ContextAddress {
  readonly context: number;
  readonly seat: number;
}

/** The notes that are rare enough to travel as JSON. */
export type Control =
  /** Asks to be told when the receiver closes. */
  | { readonly type: 'watch' }
  /** `rounds` is how many agreement rounds the sender took part in, where it still knows. */
  | { readonly type: 'closed'; readonly rounds?: number; readonly shrunk?: boolean }
  | { readonly type: 'failed'; readonly error: ErrorRecord }
  /** Asks what the receiver is doing, for the report of a stall. */
  | { readonly type: 'ask' }
  | { readonly type: 'answer'; readonly rounds: number; readonly doing: string; readonly stall?: 'asking' | 'warned' }
  /** Asks whether the receiver is stuck in `waitSync`. `deadlock.ts` explains the answer. */
  | { readonly type: 'probe' }
  | { readonly type: 'probed'; readonly block?: number; readonly view?: string; readonly doing: string }
  /** Lets the receiver send so many more bytes eagerly. */
  | { readonly type: 'credit'; readonly bytes: number }
  /**
   * `full` says that the sender's ring to the receiver is full. `emptied` is the answer, once the receiver has emptied
   * it.
   */
  | { readonly type: 'full' | 'emptied' }
  /** The sender is closing, and will not receive the message that was offered with this tag. */
  | { readonly type: 'declined'; readonly tag: number }
  /** A step of a message from a device, which `messages/device-path.ts` explains. */
  | { readonly type: 'transfer'; readonly step: 'accept' | 'stage' | 'send' | 'receive'; readonly id: number }
  /** The sender's `grow` has failed before its agreement, so that no rank's can succeed. */
  | { readonly type: 'veto'; readonly error: ErrorRecord }
  /** To a joining rank, on the new link: a member has decided to grow. */
  | { readonly type: 'admitted' }
  | ShrinkControl;

export type Answer = Extract<Control, { type: 'answer' }>;

export type ShrinkControl =
  | {
      readonly type: 'proposal';
      readonly gone: number[];
      readonly exited: number[];
      readonly address: ContextAddress;
      readonly beatMs?: number;
    }
  | { readonly type: 'decision'; readonly survivors: number[]; readonly addresses: ContextAddress[] }
  | { readonly type: 'resigned' };

const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];

export function writeControl(control: Control): Uint8Array {
  return encoder.encode(JSON.stringify(control));
}

export function readControl({ body }: Note): Control {
  // Browsers refuse to decode shared memory.
  return JSON.parse(decoder.decode(Uint8Array.from(body))) as Control;
}
