/** Sends and receives, of arrays and of objects. On a shared heap, one that can finish within its call needs no operation. */
import { platform } from '#platform';
import { Cell } from '../backend/internal.js';
import { checkInteger, type Given } from '../checks.js';
import { bytesOf, newArray, overlap, typeOfArray } from '../data/arrays.js';
import { anyClaimed, checkFree } from '../data/claims.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { isRegion, type Elements } from '../data/region.js';
import { needsEventLoop, refuseWaitSync } from '../device/blocking.js';
import { stageRecv, stageSend } from '../device/messages.js';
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
  return context.shortPath !== undefined && hasSoundLimits(options) ? context.mailbox.rings : undefined;
}

/** Whether a cell for this rank would overtake no send that waits for a device, and has a receiver. */
function mayPush({ context }: Scope, to: number): boolean {
  return context.heldSends?.has(to) !== true && context.peers.absent.size === 0;
}

function finish(scope: Scope, result: unknown): Handle<unknown> {
  if (scope.parent === undefined) scope.context.calls++;
  return finishedHandle(scope, result);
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
  if (isRegion(data) || (sent === Cell.Empty && scope.context.heldSends?.has(to) === true))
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
  if (isRegion(data)) kindOf(scope, where, 'data', data);
  if (to === null) return new Immediate(scope, where, undefined, options).start();
  const rings = isRegion(data) ? undefined : ringsFor(scope, options);
  if (rings === undefined || !mayPush(scope, to)) return startSend(scope, to, tag, type, data, options, Cell.Empty, 0);
  const { context } = scope;
  const typeId = type === undefined ? OBJECT : type.id;
  const array = data as TypedArray;
  if (anyClaimed()) checkFree(where, array, false, scope.parent);
  const { lastReceive } = rings;
  rings.lastReceive = 'none';
  if (rings.sendNow(to, tag, typeId, array)) {
    // In an exchange the peer's half is about to come, and one spin for it costs less than the driver does.
    if (lastReceive === 'posted') rings.poll(context.looks);
    return finish(scope, undefined);
  }
  context.mailbox.checkRoom(where, to);
  const sent =
    lastReceive !== 'none' && rings.mayOffer(to, array.byteLength) ? rings.lend(to, tag, type, array) : Cell.Empty;
  const offer = rings.lastOffer;
  if (sent === Cell.Eager || (sent === Cell.Loan && rings.awaitLoan(ANY))) return finish(scope, undefined);
  return startSend(scope, to, tag, type, data, options, sent, offer);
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
  if (isRegion(out)) kindOf(scope, where, 'out', out);
  if (from === null) return new Immediate(scope, where, nothingWith(tag), options).start();
  if (isRegion(out)) return stageRecv(scope, from, tag, out, options);
  const rings = ringsFor(scope, options);
  if (rings === undefined) return startRecv(scope, from, tag, type, out, options);
  if (anyClaimed()) checkFree(where, out, true, scope.parent);
  // It does not wait: the peer may be about to post its own receive, before it sends.
  const received = rings.receiveNow(from, tag, type.id, out, false);
  rings.lastReceive = received === undefined ? 'posted' : 'finished';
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
  const isOnHost = !(isRegion(original) || isRegion(out));
  if (isRegion(original)) kindOf(scope, where, 'data', original);
  if (isRegion(out)) kindOf(scope, where, 'out', out);
  if (anyClaimed()) {
    if (to !== null) checkFree(where, original, false, scope.parent);
    if (from !== null) checkFree(where, out, true, scope.parent);
  }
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

/** With `rings`, a long message may yet be lent and taken within the call. */
function continueSendRecv(
  scope: Scope,
  halves: Halves,
  rings: RingCarrier | undefined,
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
  scope: Scope,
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
