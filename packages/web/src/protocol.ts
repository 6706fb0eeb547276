/**
 * What a visitor and its gateway say on their WebSocket. A visitor is a rank that reaches its job through a gateway.
 *
 * The gateway stands in for it in two ways. It relays the visitor's talk with the member that admits it. And for each link,
 * it listens and dials as a process would, and relays the streams. Only the gateway proves the job's token.
 *
 * A text message is one of the objects below. A binary one is a link's number, a stream's number, and bytes of that stream.
 *
 * A browser's WebSocket has no backpressure, so each sender keeps within a window that the receiver's acknowledgements move.
 * A page takes all that arrives, so one window serves all its incoming streams. Each outgoing stream has a window of its own,
 * or a peer that had stopped reading would hold up the visitor's words to the others.
 */
import type { Address, Ending } from '@tutti/core/backend';
import type { EndpointInfo, ToJoiner, ToMember } from '@tutti/core/internal';

export const SUBPROTOCOL = 'tutti';
/** The status with which a gateway closes the socket of a visitor that should not try again. Its reason says why. */
export const REFUSED = 4000;

/** A link that a visitor opens. It numbers its links itself. */
export interface LinkRequest {
  readonly link: number;
  readonly run: string;
  readonly rank: number;
  readonly size: number;
  /** The distinct endpoints of its ranks. */
  readonly endpoints: readonly EndpointInfo[];
}

export type ToGateway =
  | { readonly type: 'member'; readonly message: ToMember }
  /** The visitor has closed its connection to the member. */
  | { readonly type: 'leave' }
  | ({ readonly type: 'listen' } & LinkRequest)
  /** A link's incoming streams are numbered from 0, in the order of these. */
  | { readonly type: 'dial'; readonly link: number; readonly address: Address }
  | { readonly type: 'close'; readonly link: number }
  | { readonly type: 'read'; readonly cost: number };

/** An outgoing stream's number is the rank that reads it. */
export type LinkNews =
  | { readonly type: 'listening'; readonly address: Address }
  | { readonly type: 'failed'; readonly why: string }
  | { readonly type: 'accepted'; readonly stream: number }
  | { readonly type: 'written'; readonly stream: number; readonly cost: number }
  | { readonly type: 'broken'; readonly stream: number; readonly why: string }
  | { readonly type: 'ended'; readonly stream: number; readonly ending: Ending; readonly why: string };

export type ToVisitor =
  | { readonly type: 'member'; readonly message: ToJoiner }
  /** The member has closed its connection. */
  | { readonly type: 'left' }
  | (LinkNews & { readonly link: number });

const [KIB, MIB] = [2 ** 10, 2 ** 20];

export const HEADER_BYTES = 8;
/** The most bytes of a stream in one message. A transfer's longest part fits, with the short frames around it. */
export const MAX_DATA_BYTES = MIB + 4 * KIB;
export const INCOMING_WINDOW = 4 * MIB;

/** The window of each outgoing stream. Together they come to 16 MiB, in a world of up to 256 ranks. */
export const outgoingWindow = (size: number): number =>
  Math.max(64 * KIB, Math.min(4 * MIB, Math.floor((16 * MIB) / size)));

/** How much of a window a message takes. Holding one costs memory however short it is. */
export const costOf = (bytes: number): number => bytes + 256;

/** A receiver acknowledges what it has taken once that is a quarter of the window. */
export const isWorthAcknowledging = (cost: number, window: number): boolean => cost >= window / 4;

const viewOf = (message: Uint8Array): DataView => new DataView(message.buffer, message.byteOffset, message.length);

export function writeHeader(message: Uint8Array, link: number, stream: number): void {
  const view = viewOf(message);
  view.setUint32(0, link, true);
  view.setUint32(4, stream, true);
}

/** Throws if the message is too short to have a header. */
export function readData(message: Uint8Array): { link: number; stream: number; bytes: Uint8Array } {
  const view = viewOf(message);
  return { link: view.getUint32(0, true), stream: view.getUint32(4, true), bytes: message.subarray(HEADER_BYTES) };
}
