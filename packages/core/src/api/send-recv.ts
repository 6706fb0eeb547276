/** `sendRecv`. It tries to finish both halves within its call, and makes operations only of what is left. */
import { Cell } from '../backend/internal.js';
import type { Given } from '../checks.js';
import { newArray, overlap, typeOfArray } from '../data/arrays.js';
import { copyArray } from '../data/bytes.js';
import { anyClaimed, checkFree } from '../data/claims.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { isRegion, type Elements } from '../data/region.js';
import { stageRecv } from '../device-calls/messages.js';
import type { MessageScope } from '../messages/mailbox.js';
import { ANY } from '../messages/match-queue.js';
import { describeContent, describePeer, type Received } from '../messages/operations.js';
import type { RingPath } from '../messages/ring-path.js';
import { SendRecv } from '../messages/send-recv.js';
import { needsEventLoop, refuseWaitSync } from '../runtime/blocking.js';
import type { Handle } from '../runtime/handle.js';
import { elementsOf, enter, optionNames, refuseAlgorithm } from './arguments.js';
import { kindOf } from './placement.js';
import {
  finish,
  mayPush,
  nothingWith,
  receiverOf,
  ringsFor,
  senderOf,
  startRecv,
  startSend,
  tagOf,
} from './point-to-point.js';

const KNOWN = optionNames('to', 'from', 'tag', 'recvTag');

function copyOf(type: ElementType, data: TypedArray): TypedArray {
  const copy = newArray('sendRecv', type, data.length);
  copyArray(copy, data);
  return copy;
}

export function sendRecv(
  scope: MessageScope,
  sendBuffer: unknown,
  recvBuffer: unknown,
  given: unknown,
): Handle<unknown> {
  const where = 'sendRecv';
  const options = enter(scope, where, given, KNOWN);
  const original = elementsOf(where, 'data', sendBuffer);
  const out = elementsOf(where, 'out', recvBuffer);
  const sendType = typeOfArray(where, 'data', original, options.dtype);
  const recvType = typeOfArray(where, 'out', out, options.dtype);
  refuseAlgorithm(where, options);
  const to = receiverOf(scope, where, options.to);
  const from = senderOf(scope, where, options.from);
  const tag = tagOf(where, 'tag', options.tag);
  const wanted = options.recvTag;
  const recvTag = wanted === undefined ? tag : wanted === 'any' ? ANY : tagOf(where, 'recvTag', wanted);
  const isOnHost = !(isRegion(original) || isRegion(out));
  if (isRegion(original)) kindOf(scope, where, 'data', original);
  if (isRegion(out)) kindOf(scope, where, 'out', out);
  if (anyClaimed()) {
    if (to !== null) checkFree(where, original, false, scope.parent);
    if (from !== null) checkFree(where, out, true, scope.parent);
  }
  if (to !== null) scope.context.mailbox.balance++;
  const rings = isOnHost ? ringsFor(scope, options) : undefined;
  // A short message is in its ring before anything is received, so its buffers may overlap as they like.
  const isSent =
    to === null ||
    (rings !== undefined && mayPush(scope, to) && rings.sendNow(to, tag, sendType.id, original as TypedArray));
  let received = from === null ? nothingWith(recvTag) : undefined;
  if (isSent && rings !== undefined) {
    received ??= rings.receiveNow(from!, recvTag, recvType.id, out as TypedArray, true);
    if (received !== undefined) return finish(scope, received);
  }
  const sent = isSent ? Cell.Eager : Cell.Empty;
  const halves = { to, tag, sendType, original, sent, from, recvTag, recvType, out, received };
  return continueSendRecv(scope, halves, isSent ? undefined : rings, options);
}

/** A `sendRecv`'s arguments, and how far it has come. `Eager` stands for a send that is over. */
interface Halves {
  readonly to: number | null;
  readonly tag: number;
  readonly sendType: ElementType;
  readonly original: Elements;
  sent: Cell;
  readonly from: number | null;
  readonly recvTag: number;
  readonly recvType: ElementType;
  readonly out: Elements;
  received: Received | undefined;
}

/**
 * Goes on with a `sendRecv` that has not finished at once. With `rings`, a long message may yet be lent and taken
 * within the call.
 */
function continueSendRecv(
  scope: MessageScope,
  halves: Halves,
  rings: RingPath | undefined,
  options: Given,
): Handle<unknown> {
  const { to, tag, sendType, original, from, recvTag, recvType, out } = halves;
  if (halves.sent === Cell.Empty) scope.context.mailbox.checkRoom('sendRecv', to!);
  const overlaps = halves.sent === Cell.Empty && from !== null && overlap(original, out);
  const data = overlaps && !isRegion(original) ? copyOf(sendType, original) : original;
  let offer = 0;
  if (rings?.mayOffer(to!, data.byteLength) && mayPush(scope, to!)) {
    halves.sent = rings.lend(to!, tag, sendType, data as TypedArray);
    offer = rings.lastOffer;
    const receive = (): boolean =>
      (halves.received ??= rings.receiveNow(from!, recvTag, recvType.id, out as TypedArray, true)) !== undefined;
    if (halves.sent === Cell.Loan && rings.awaitLoan(to!, receive)) halves.sent = Cell.Eager;
    if (halves.sent === Cell.Eager && halves.received !== undefined) return finish(scope, halves.received);
  }
  return startSendRecv(scope, halves, data, offer, overlaps, options);
}

function startSendRecv(
  scope: MessageScope,
  halves: Halves,
  data: Elements,
  offer: number,
  overlaps: boolean,
  options: Given,
): Handle<unknown> {
  const { to, tag, sendType, original, sent, from, recvTag, recvType, out, received } = halves;
  const { context } = scope;
  const [sendCount, recvCount] = [data.length, out.length];
  const text = (): string =>
    `sendRecv(${describeContent(sendType.id, sendCount)}, to ${to}, tag ${tag}; ` +
    `${describeContent(recvType.id, recvCount)}, from ${describePeer(from)}, tag ${describePeer(recvTag)})`;
  const both = new SendRecv(scope, to === null ? undefined : original, from === null ? undefined : out, text, options);
  both.isShort = context.shortPath !== undefined && !(isRegion(data) || isRegion(out));
  if (!both.admit()) return both.toHandle();
  const limits = { timeoutMs: both.timeoutMs };
  // A device's buffer is written only once what overlaps it has been read.
  let [isRead, whenRead] = [!overlaps || sent === Cell.Eager, (): void => undefined];
  const afterRead = (store: () => void): void => (isRead ? store() : void (whenRead = store));
  both.result = received;
  if (sent !== Cell.Eager) {
    const sending = startSend(both.inner, to!, tag, sendType, data, limits, sent, offer);
    both.include(sending, () => ((isRead = true), whenRead()));
  }
  if (received === undefined) {
    const receiving = isRegion(out)
      ? stageRecv(both.inner, from!, recvTag, out, limits, afterRead)
      : startRecv(both.inner, from!, recvTag, recvType, out, limits);
    both.include(receiving, (result) => (both.result = result));
  }
  both.countDown();
  const handle = both.toHandle();
  scope.adopt?.(both);
  return both.isShort ? handle : refuseWaitSync(handle, () => [data, out].some((one) => needsEventLoop(context, one)));
}
