/**
 * Sends and receives of arrays and of objects. On a shared heap, a message that can finish within its call returns a
 * settled handle, and no `Operation` is made for it.
 */
import { Cell } from '../backend/internal.js';
import { checkInteger, type Given } from '../checks.js';
import { typeOfArray } from '../data/arrays.js';
import { anyClaimed, checkFree } from '../data/claims.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { isRegion, type Elements } from '../data/region.js';
import { stageRecv, stageSend } from '../device-calls/messages.js';
import { MAX_TAG } from '../limits.js';
import type { MessageScope } from '../messages/mailbox.js';
import { ANY } from '../messages/match-queue.js';
import { OBJECT, Probe, Recv, Send, type Received } from '../messages/operations.js';
import type { RingPath } from '../messages/ring-path.js';
import type { Handle } from '../runtime/handle.js';
import { finishedHandle, hasSoundLimits, Immediate } from '../runtime/operation.js';
import { elementsOf, enter, optionNames, rankOf, refuseAlgorithm } from './arguments.js';
import { serialize } from './objects.js';
import { kindOf } from './placement.js';

const SEND = optionNames('to', 'tag');
const RECV = optionNames('from', 'tag');

export function tagOf(where: string, name: string, tag: unknown): number {
  return tag === undefined ? 0 : checkInteger(where, name, tag, 0, MAX_TAG);
}

/** As `tagOf`, for a receive, which also takes 'any'. */
export function recvTagOf(where: string, name: string, tag: unknown): number {
  return tag === 'any' ? ANY : tagOf(where, name, tag);
}

export function receiverOf(scope: MessageScope, where: string, to: unknown): number | null {
  return to === null ? null : rankOf(scope, where, 'to', to);
}

export function senderOf(scope: MessageScope, where: string, from: unknown): number | null {
  return from === 'any' ? ANY : from === null ? null : rankOf(scope, where, 'from', from);
}

/** What a receive from `null` resolves to. */
export const emptyReceive = (tag: number): Received => ({ from: null, tag: Math.max(tag, 0), count: 0 });

/** The shared heap's message rings, if a message with these options may try to finish within its call. */
export function ringsFor({ context }: MessageScope, options: Given): RingPath | undefined {
  return context.shortPath !== undefined && hasSoundLimits(options) ? context.mailbox.rings : undefined;
}

/**
 * Whether a message may go straight into the ring: no earlier send to `to` waits for a device, and no rank has left.
 */
export function mayPush({ context }: MessageScope, to: number): boolean {
  return context.mailbox.heldSends?.has(to) !== true && context.peers.absent.size === 0;
}

/** Counts a call that has finished at once, and returns its settled handle. */
export function finish(scope: MessageScope, result: unknown, isSend = false): Handle<unknown> {
  if (scope.parent === undefined) scope.context.calls++;
  return finishedHandle(scope, result, isSend);
}

/**
 * Makes an operation of a send that could not finish within its call. `sent` says what has already gone into the ring,
 * and `offer` identifies the offer if that was one.
 */
export function startSend(
  scope: MessageScope,
  to: number,
  tag: number,
  type: ElementType | undefined,
  data: Elements,
  options: Given,
  sent: Cell,
  offer: number,
): Handle<unknown> {
  if (isRegion(data) || (sent === Cell.Empty && scope.context.mailbox.heldSends?.has(to) === true))
    return stageSend(scope, to, tag, type, data, options);
  const message = new Send(scope, to, tag, type, data, options);
  message.sent = sent;
  message.offer = offer;
  const handle = scope.context.mailbox.send(message);
  scope.adopt?.(message);
  return handle;
}

/** Gives a receive or a probe to the mailbox. */
function postReceive(scope: MessageScope, message: Recv | Probe): Handle<unknown> {
  const handle = scope.context.mailbox.recv(message);
  scope.adopt?.(message);
  return handle;
}

export function startRecv(
  scope: MessageScope,
  from: number,
  tag: number,
  type: ElementType | undefined,
  out: TypedArray | undefined,
  options: Given,
): Handle<unknown> {
  return postReceive(scope, new Recv(scope, from, tag, type, out, options));
}

/** Sends an array, or a serialised object if `type` is undefined. */
function sendChecked(
  scope: MessageScope,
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
  scope.context.mailbox.balance++;
  const rings = isRegion(data) ? undefined : ringsFor(scope, options);
  if (rings === undefined || !mayPush(scope, to)) return startSend(scope, to, tag, type, data, options, Cell.Empty, 0);
  const { context } = scope;
  const typeId = type === undefined ? OBJECT : type.id;
  const array = data as TypedArray;
  if (anyClaimed()) checkFree(where, array, false, scope.parent);
  const { followsReceive } = rings;
  rings.followsReceive = false;
  if (rings.sendNow(to, tag, typeId, array)) {
    // After the last send of an exchange, the peer's message is about to come. One spin for it costs less than a round
    // through the driver.
    if (rings.postedAhead > 0 && --rings.postedAhead === 0) rings.poll(context.spinCount);
    return finish(scope, undefined, true);
  }
  context.mailbox.checkRoom(where, to);
  const sent =
    followsReceive && rings.postedAhead <= 1 && rings.mayOffer(to, array.byteLength)
      ? rings.lend(to, tag, type, array)
      : Cell.Empty;
  const offer = rings.lastOffer;
  rings.postedAhead = 0;
  if (sent === Cell.Eager || (sent === Cell.Loan && rings.awaitLoan(ANY))) return finish(scope, undefined);
  return startSend(scope, to, tag, type, data, options, sent, offer);
}

export function send(scope: MessageScope, data: unknown, given: unknown): Handle<unknown> {
  const options = enter(scope, 'send', given, SEND);
  const array = elementsOf('send', 'data', data);
  return sendChecked(scope, 'send', typeOfArray('send', 'data', array, options.dtype), array, options);
}

export function sendObject(scope: MessageScope, value: unknown, given: unknown): Handle<unknown> {
  const options = enter(scope, 'sendObject', given, SEND);
  return sendChecked(scope, 'sendObject', undefined, serialize('sendObject', value), options);
}

export function recv(scope: MessageScope, buffer: unknown, given: unknown): Handle<unknown> {
  const where = 'recv';
  const options = enter(scope, where, given, RECV);
  const out = elementsOf(where, 'out', buffer);
  const type = typeOfArray(where, 'out', out, options.dtype);
  refuseAlgorithm(where, options);
  const from = senderOf(scope, where, options.from);
  const tag = recvTagOf(where, 'tag', options.tag);
  if (isRegion(out)) kindOf(scope, where, 'out', out);
  if (from === null) return new Immediate(scope, where, emptyReceive(tag), options).start();
  if (isRegion(out)) return stageRecv(scope, from, tag, out, options);
  const rings = ringsFor(scope, options);
  if (rings === undefined) return startRecv(scope, from, tag, type, out, options);
  if (anyClaimed()) checkFree(where, out, true, scope.parent);
  // The receives that were posted ahead may have found their messages waiting, and so ended with no poll.
  if (rings.postedAhead > 0 && !scope.context.mailbox.hasPending) rings.postedAhead = 0;
  // The receive does not spin: the peer may post its own receive before it sends.
  const received = rings.postedAhead > 0 ? undefined : rings.receiveNow(from, tag, type.id, out, false);
  rings.followsReceive = true;
  if (received !== undefined) return finish(scope, received);
  rings.postedAhead++;
  return startRecv(scope, from, tag, type, out, options);
}

export function recvObject(scope: MessageScope, given: unknown): Handle<unknown> {
  const where = 'recvObject';
  const options = enter(scope, where, given, RECV);
  refuseAlgorithm(where, options);
  const from = senderOf(scope, where, options.from);
  const tag = recvTagOf(where, 'tag', options.tag);
  if (from === null)
    return new Immediate(scope, where, { from, tag: Math.max(tag, 0), value: undefined }, options).start();
  return startRecv(scope, from, tag, undefined, undefined, options);
}

export function probe(scope: MessageScope, given: unknown): Handle<unknown> {
  const where = 'probe';
  const options = enter(scope, where, given, RECV);
  refuseAlgorithm(where, options);
  const from = senderOf(scope, where, options.from);
  const tag = recvTagOf(where, 'tag', options.tag);
  if (from === null) return new Immediate(scope, where, { ...emptyReceive(tag), dtype: undefined }, options).start();
  return postReceive(scope, new Probe(scope, from, tag, options));
}
