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
  emptyReceive,
  receiverOf,
  recvTagOf,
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
  const recvTag = options.recvTag === undefined ? tag : recvTagOf(where, 'recvTag', options.recvTag);
  const isOnHost = !(isRegion(original) || isRegion(out));
  if (isRegion(original)) kindOf(scope, where, 'data', original);
  if (isRegion(out)) kindOf(scope, where, 'out', out);
  if (anyClaimed()) {
    if (to !== null) checkFree(where, original, false, scope.parent);
    if (from !== null) checkFree(where, out, true, scope.parent);
  }
  if (to !== null) scope.context.mailbox.balance++;
  const rings = isOnHost ? ringsFor(scope, options) : undefined;
  // A short message is copied into its ring before anything is received, so `data` and `out` may overlap.
  const isSent =
    to === null ||
    (rings !== undefined && mayPush(scope, to) && rings.sendNow(to, tag, sendType.id, original as TypedArray));
  let received = from === null ? emptyReceive(recvTag) : undefined;
  if (isSent && rings !== undefined) {
    received ??= rings.receiveNow(from!, recvTag, recvType.id, out as TypedArray, true);
    if (received !== undefined) return finish(scope, received);
  }
  const sent = isSent ? Cell.Eager : Cell.Empty;
  const state = { to, tag, sendType, original, sent, from, recvTag, recvType, out, received };
  return continueSendRecv(scope, state, isSent ? undefined : rings, options);
}

/** A `sendRecv`'s arguments, and how far it has come. `sent` is `Cell.Eager` once the send is over. */
interface SendRecvState {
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
  state: SendRecvState,
  rings: RingPath | undefined,
  options: Given,
): Handle<unknown> {
  const { to, tag, sendType, original, from, recvTag, recvType, out } = state;
  if (state.sent === Cell.Empty) scope.context.mailbox.checkRoom('sendRecv', to!);
  const overlaps = state.sent === Cell.Empty && from !== null && overlap(original, out);
  const data = overlaps && !isRegion(original) ? copyOf(sendType, original) : original;
  let offer = 0;
  if (rings?.mayOffer(to!, data.byteLength) && mayPush(scope, to!)) {
    state.sent = rings.lend(to!, tag, sendType, data as TypedArray);
    offer = rings.lastOffer;
    const receive = (): boolean => {
      state.received ??= rings.receiveNow(from!, recvTag, recvType.id, out as TypedArray, true);
      return state.received !== undefined;
    };
    if (state.sent === Cell.Loan && rings.awaitLoan(to!, receive)) state.sent = Cell.Eager;
    if (state.sent === Cell.Eager && state.received !== undefined) return finish(scope, state.received);
  }
  return startSendRecv(scope, state, data, offer, overlaps, options);
}

function startSendRecv(
  scope: MessageScope,
  state: SendRecvState,
  data: Elements,
  offer: number,
  overlaps: boolean,
  options: Given,
): Handle<unknown> {
  const { to, tag, sendType, original, sent, from, recvTag, recvType, out, received } = state;
  const { context } = scope;
  const sendCount = data.length;
  const recvCount = out.length;
  const text = (): string =>
    `sendRecv(${describeContent(sendType.id, sendCount)}, to ${to}, tag ${tag}; ` +
    `${describeContent(recvType.id, recvCount)}, from ${describePeer(from)}, tag ${describePeer(recvTag)})`;
  const operation = new SendRecv(
    scope,
    to === null ? undefined : original,
    from === null ? undefined : out,
    text,
    options,
  );
  operation.isShort = context.shortPath !== undefined && !(isRegion(data) || isRegion(out));
  if (!operation.admit()) return operation.toHandle();
  const limits = { timeoutMs: operation.timeoutMs };
  // If `out` is a device's buffer that overlaps `data`, it is written only once the send has read `data`.
  let isRead = !overlaps || sent === Cell.Eager;
  let deferredStore: (() => void) | undefined;
  const afterRead = (store: () => void): void => {
    if (isRead) store();
    else deferredStore = store;
  };
  operation.result = received;
  if (sent !== Cell.Eager) {
    const sending = startSend(operation.inner, to!, tag, sendType, data, limits, sent, offer);
    operation.include(sending, () => {
      isRead = true;
      deferredStore?.();
    });
  }
  if (received === undefined) {
    const receiving = isRegion(out)
      ? stageRecv(operation.inner, from!, recvTag, out, limits, afterRead)
      : startRecv(operation.inner, from!, recvTag, recvType, out, limits);
    operation.include(receiving, (result) => {
      operation.result = result;
    });
  }
  operation.countDown();
  const handle = operation.toHandle();
  scope.adopt?.(operation);
  return operation.isShort
    ? handle
    : refuseWaitSync(handle, () => [data, out].some((one) => needsEventLoop(context, one)));
}
