/** Sends and receives, of arrays and of objects. On a shared heap, one that can finish within its call needs no operation. */
import { platform } from '#platform';
import { Cell } from '../backend/internal.js';
import { SHORT_BYTES } from '../calls/plan.js';
import { checkInteger, type Given } from '../checks.js';
import { bytesOf, newArray, overlap, typeOfArray } from '../data/arrays.js';
import { anyClaimed, checkFree } from '../data/claims.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { Region, type Elements } from '../data/region.js';
import { needsEventLoop, refuseWaitSync } from '../device/blocking.js';
import { isHeldUp, stageRecv, stageSend } from '../device/messages.js';
import { MAX_TAG } from '../limits.js';
import { ANY } from '../messages/match-queue.js';
import { describeContent, describePeer, OBJECT, Recv, Send, type Received } from '../messages/operations.js';
import type { RingCarrier } from '../messages/ring-carrier.js';
import { SendRecv } from '../messages/send-recv.js';
import type { Handle } from '../runtime/handle.js';
import { finishedHandle, hasSoundLimits, Immediate, type Scope } from '../runtime/operation.js';
import { elementsOf, enter, optionNames, rankOf, refuseAlgorithm } from './arguments.js';
import { serialize } from './objects.js';
import { kindOf } from './placement.js';

const SEND = optionNames('to', 'tag');
const RECV = optionNames('from', 'tag');
const SEND_RECV = optionNames('to', 'from', 'tag', 'recvTag');

function tagOf(where: string, name: string, tag: unknown): number {
  return tag === undefined ? 0 : checkInteger(where, name, tag, 0, MAX_TAG);
}

function receiverOf(scope: Scope, where: string, to: unknown): number | null {
  return to === null ? null : rankOf(scope, where, 'to', to);
}

function senderOf(scope: Scope, where: string, from: unknown): number | null {
  return from === 'any' ? ANY : from === null ? null : rankOf(scope, where, 'from', from);
}

/** What a receive from nobody resolves to. */
const nothingWith = (tag: number): Received => ({ from: null, tag: Math.max(tag, 0), count: 0 });

/** The rings, if a message with these options may try to finish within its call. */
function ringsFor({ context }: Scope, options: Given): RingCarrier | undefined {
  const { rings } = context.mailbox;
  return rings?.isFree === true && context.shortPath !== undefined && hasSoundLimits(options) ? rings : undefined;
}

function sendNow(
  { context }: Scope,
  rings: RingCarrier,
  to: number,
  tag: number,
  typeId: number,
  data: TypedArray,
): Cell {
  if (isHeldUp(context, to) || !context.mailbox.maySend(to)) return Cell.Empty;
  const sent = rings.sendNow(to, tag, typeId, data);
  if (sent !== Cell.Empty && to !== context.rank) context.bytesSent += data.byteLength;
  return sent;
}

function finish(scope: Scope, result: unknown): Handle<unknown> {
  const { context, parent } = scope;
  if (parent === undefined) context.calls++;
  const handle = finishedHandle(scope, result);
  context.session.glance();
  return handle;
}

/** `sent` is what has gone into the ring already. */
function startSend(
  scope: Scope,
  to: number,
  tag: number,
  type: ElementType | undefined,
  data: Elements,
  options: Given,
  sent: Cell,
  offer: number,
): Handle<unknown> {
  if (data instanceof Region || (sent === Cell.Empty && isHeldUp(scope.context, to)))
    return stageSend(scope, to, tag, type, data, options);
  const message = new Send(scope, to, tag, type, data, options);
  message.sent = sent;
  message.offer = offer;
  const handle = scope.context.mailbox.send(message);
  scope.adopt?.(message);
  return handle;
}

function startRecv(
  scope: Scope,
  from: number,
  tag: number,
  type: ElementType | undefined,
  out: TypedArray | undefined,
  options: Given,
): Handle<unknown> {
  const message = new Recv(scope, from, tag, type, out, options);
  const handle = scope.context.mailbox.recv(message);
  scope.adopt?.(message);
  return handle;
}

function post(
  scope: Scope,
  where: string,
  type: ElementType | undefined,
  data: Elements,
  options: Given,
): Handle<unknown> {
  refuseAlgorithm(where, options);
  const to = receiverOf(scope, where, options.to);
  const tag = tagOf(where, 'tag', options.tag);
  if (data instanceof Region) kindOf(scope, where, 'data', data);
  if (to === null) return new Immediate(scope, where, undefined, options).start();
  const rings = ringsFor(scope, options);
  if (rings === undefined || data instanceof Region)
    return startSend(scope, to, tag, type, data, options, Cell.Empty, 0);
  if (anyClaimed()) checkFree(where, data, false, scope.parent);
  const sent = sendNow(scope, rings, to, tag, type?.id ?? OBJECT, data);
  return sent === Cell.Eager
    ? finish(scope, undefined)
    : startSend(scope, to, tag, type, data, options, sent, rings.lastOffer);
}

export function send(scope: Scope, data: unknown, given: unknown): Handle<unknown> {
  const options = enter(scope, 'send', given, SEND);
  const array = elementsOf('send', 'data', data);
  return post(scope, 'send', typeOfArray('send', 'data', array, options.dtype), array, options);
}

export function sendObject(scope: Scope, value: unknown, given: unknown): Handle<unknown> {
  const options = enter(scope, 'sendObject', given, SEND);
  return post(scope, 'sendObject', undefined, serialize('sendObject', value), options);
}

export function recv(scope: Scope, buffer: unknown, given: unknown): Handle<unknown> {
  const where = 'recv';
  const options = enter(scope, where, given, RECV);
  const out = elementsOf(where, 'out', buffer);
  const type = typeOfArray(where, 'out', out, options.dtype);
  refuseAlgorithm(where, options);
  const from = senderOf(scope, where, options.from);
  const tag = options.tag === 'any' ? ANY : tagOf(where, 'tag', options.tag);
  if (out instanceof Region) kindOf(scope, where, 'out', out);
  if (from === null) return new Immediate(scope, where, nothingWith(tag), options).start();
  if (out instanceof Region) return stageRecv(scope, from, tag, out, options);
  const rings = ringsFor(scope, options);
  if (rings !== undefined && anyClaimed()) checkFree(where, out, true, scope.parent);
  // It does not wait: the peer may be about to post its own receive, before it sends.
  const received = rings?.receiveNow(from, tag, type.id, out, ANY, false);
  return received === undefined ? startRecv(scope, from, tag, type, out, options) : finish(scope, received);
}

export function recvObject(scope: Scope, given: unknown): Handle<unknown> {
  const where = 'recvObject';
  const options = enter(scope, where, given, RECV);
  refuseAlgorithm(where, options);
  const from = options.from === 'any' ? ANY : rankOf(scope, where, 'from', options.from);
  const tag = options.tag === 'any' ? ANY : tagOf(where, 'tag', options.tag);
  return startRecv(scope, from, tag, undefined, undefined, options);
}

function copyOf(type: ElementType, data: TypedArray): TypedArray {
  const copy = newArray('sendRecv', type, data.length);
  platform.copy(bytesOf(copy), bytesOf(data));
  return copy;
}

export function sendRecv(scope: Scope, sendBuffer: unknown, recvBuffer: unknown, given: unknown): Handle<unknown> {
  const where = 'sendRecv';
  const options = enter(scope, where, given, SEND_RECV);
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
  const isOnHost = !(original instanceof Region || out instanceof Region);
  if (!isOnHost) (kindOf(scope, where, 'data', original), kindOf(scope, where, 'out', out));
  if (anyClaimed()) {
    if (to !== null) checkFree(where, original, false, scope.parent);
    if (from !== null) checkFree(where, out, true, scope.parent);
  }
  const overlaps = to !== null && from !== null && overlap(original, out);
  const data = overlaps && isOnHost ? copyOf(sendType, original) : original;

  // `Eager` stands for a send that is over.
  let sent = to === null ? Cell.Eager : Cell.Empty;
  let received = from === null ? nothingWith(recvTag) : undefined;
  let offer = 0;
  const rings = isOnHost ? ringsFor(scope, options) : undefined;
  if (rings !== undefined) {
    if (to !== null) sent = sendNow(scope, rings, to, tag, sendType.id, data as TypedArray);
    offer = rings.lastOffer;
    if (sent === Cell.Eager || (sent === Cell.Loan && data.byteLength <= SHORT_BYTES)) {
      if (sent === Cell.Loan) rings.awaitedOffer = offer;
      const into = from === null ? undefined : (out as TypedArray);
      received = rings.receiveNow(from ?? ANY, recvTag, recvType.id, into, to ?? ANY, true) ?? received;
      if (rings.awaitedOffer === 0) sent = Cell.Eager;
      rings.awaitedOffer = 0;
      if (sent === Cell.Eager && received !== undefined) return finish(scope, received);
    }
  }
  const halves = { to, tag, sendType, data, sent, offer, from, recvTag, recvType, out, received, overlaps };
  return startSendRecv(scope, halves, original, options);
}

/** A `sendRecv`'s arguments, and how far it came within its call. */
interface Halves {
  readonly to: number | null;
  readonly tag: number;
  readonly sendType: ElementType;
  readonly data: Elements;
  readonly sent: Cell;
  readonly offer: number;
  readonly from: number | null;
  readonly recvTag: number;
  readonly recvType: ElementType;
  readonly out: Elements;
  readonly received: Received | undefined;
  readonly overlaps: boolean;
}

function startSendRecv(scope: Scope, halves: Halves, original: Elements, options: Given): Handle<unknown> {
  const { to, tag, sendType, data, sent, offer, from, recvTag, recvType, out, received, overlaps } = halves;
  const { context } = scope;
  const [sendCount, recvCount] = [data.length, out.length];
  const text = (): string =>
    `sendRecv(${describeContent(sendType.id, sendCount)}, to ${to}, tag ${tag}; ` +
    `${describeContent(recvType.id, recvCount)}, from ${describePeer(from)}, tag ${describePeer(recvTag)})`;
  const both = new SendRecv(scope, to === null ? undefined : original, from === null ? undefined : out, text, options);
  both.isShort = context.shortPath !== undefined && !(data instanceof Region || out instanceof Region);
  if (to !== null && sent === Cell.Empty) context.mailbox.checkRoom('sendRecv', to);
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
    const receiving =
      out instanceof Region
        ? stageRecv(both.inner, from!, recvTag, out, limits, afterRead)
        : startRecv(both.inner, from!, recvTag, recvType, out, limits);
    both.include(receiving, (result) => (both.result = result));
  }
  both.countDown();
  const handle = both.toHandle();
  scope.adopt?.(both);
  return both.isShort ? handle : refuseWaitSync(handle, () => [data, out].some((one) => needsEventLoop(context, one)));
}
