/**
 * The frames on a byte stream between two ranks. Each has a header of four little-endian words:
 * type, the receiver's number for the communicator, key, and the length of what follows.
 */
import { MAX_NOTE_BYTES } from '@tutti/core/backend';
import { LOAN_BYTES } from './lender.js';

export enum FrameType {
  /** What a commit is turned into when its transfer is cancelled. */
  Void,
  Note,
  /** A whole short transfer, sent without waiting for its receive. */
  Eager,
  /** The receiver has posted its receive for a transfer that is not eager, so the sender may start. */
  Ready,
  Part,
  /**
   * Follows the last part. A sender that fails gives the buffer back to its user, perhaps in the middle of a part.
   * It first voids the commit, which the stream reads after the part; so changed bytes are never accepted.
   */
  Commit,
  /** The sender has closed its link in good order. */
  Bye,
  /**
   * The address of a transfer in a heap that both ranks share. It is sent instead of parts and a commit, as `lender.ts`
   * explains.
   */
  Loan,
  /** The lent bytes have been copied. */
  Taken,
}

export const HEADER_BYTES = 16;
export const MAX_FRAME_BYTES = MAX_NOTE_BYTES;
/** The longest eager transfer that is copied into one frame. A longer one goes in parts, from its own memory. */
export const MAX_EAGER_BYTES = 64 * 1024;

export interface Header {
  readonly type: FrameType;
  readonly context: number;
  readonly key: number;
  readonly length: number;
}

export function writeHeader(
  view: DataView,
  at: number,
  type: FrameType,
  context: number,
  key: number,
  length: number,
): void {
  view.setUint32(at, type, true);
  view.setUint32(at + 4, context, true);
  view.setUint32(at + 8, key, true);
  view.setUint32(at + 12, length, true);
}

const LONGEST: Partial<Record<number, number>> = {
  [FrameType.Void]: 0,
  [FrameType.Note]: MAX_FRAME_BYTES,
  [FrameType.Eager]: MAX_EAGER_BYTES,
  [FrameType.Ready]: 0,
  [FrameType.Part]: MAX_FRAME_BYTES,
  [FrameType.Commit]: 0,
  [FrameType.Bye]: 0,
  [FrameType.Loan]: LOAN_BYTES,
  [FrameType.Taken]: 0,
};

function word(bytes: Uint8Array, at: number): number {
  return (bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24)) >>> 0;
}

/** Throws on a header that no rank sends, before anything is allocated for it. */
export function readHeader(bytes: Uint8Array, at: number): Header {
  const header: Header = {
    type: word(bytes, at),
    context: word(bytes, at + 4),
    key: word(bytes, at + 8),
    length: word(bytes, at + 12),
  };
  const longest = LONGEST[header.type];
  if (longest === undefined) throw new Error(`a frame of unknown type ${header.type}`);
  if (header.length > longest) throw new Error(`a frame of ${header.length} bytes, past its limit of ${longest}`);
  return header;
}
