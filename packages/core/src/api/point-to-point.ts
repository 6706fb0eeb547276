/** Sends and receives, of arrays and of objects. */
import { checkInteger, type Given } from '../checks.js';
import { typeOfArray } from '../data/arrays.js';
import type { ElementType } from '../data/dtypes.js';
import { Region, type Elements } from '../data/region.js';
import { isHeldUp, stageRecv, stageSend } from '../device/messages.js';
import { MAX_TAG } from '../limits.js';
import type { Handle } from '../runtime/handle.js';
import { ANY, Recv, Send } from '../runtime/messages.js';
import type { Scope } from '../runtime/operation.js';
import { elementsOf, enter, optionNames, rankOf, refuseAlgorithm } from './arguments.js';
import { serialize } from './objects.js';
import { kindOf } from './placement.js';

const SEND = optionNames('to', 'tag');
const RECV = optionNames('from', 'tag');

function tagOf(where: string, { tag = 0 }: Given): number {
  return checkInteger(where, 'tag', tag, 0, MAX_TAG);
}

function post(
  scope: Scope,
  where: string,
  type: ElementType | undefined,
  data: Elements,
  options: Given,
): Handle<unknown> {
  refuseAlgorithm(where, options);
  const to = rankOf(scope, where, 'to', options.to);
  const tag = tagOf(where, options);
  if (data instanceof Region) kindOf(scope, where, 'data', data);
  if (data instanceof Region || isHeldUp(scope.context, to)) return stageSend(scope, to, tag, type, data, options);
  const message = new Send(scope, to, tag, type, data, options);
  const handle = scope.context.mailbox.send(message);
  scope.adopt?.(message);
  return handle;
}

function expect(
  scope: Scope,
  where: string,
  type: ElementType | undefined,
  out: Elements | undefined,
  options: Given,
): Handle<unknown> {
  refuseAlgorithm(where, options);
  const from = options.from === 'any' ? ANY : rankOf(scope, where, 'from', options.from);
  const tag = options.tag === 'any' ? ANY : tagOf(where, options);
  if (out instanceof Region) return (kindOf(scope, where, 'out', out), stageRecv(scope, from, tag, out, options));
  const message = new Recv(scope, from, tag, type, out, options);
  const handle = scope.context.mailbox.recv(message);
  scope.adopt?.(message);
  return handle;
}

export function send(scope: Scope, data: unknown, given: unknown): Handle<unknown> {
  const options = enter(scope, 'send', given, SEND);
  const array = elementsOf('send', 'data', data);
  return post(scope, 'send', typeOfArray('send', 'data', array, options.dtype), array, options);
}

export function recv(scope: Scope, out: unknown, given: unknown): Handle<unknown> {
  const options = enter(scope, 'recv', given, RECV);
  const array = elementsOf('recv', 'out', out);
  return expect(scope, 'recv', typeOfArray('recv', 'out', array, options.dtype), array, options);
}

export function sendObject(scope: Scope, value: unknown, given: unknown): Handle<unknown> {
  const options = enter(scope, 'sendObject', given, SEND);
  return post(scope, 'sendObject', undefined, serialize('sendObject', value), options);
}

export function recvObject(scope: Scope, given: unknown): Handle<unknown> {
  return expect(scope, 'recvObject', undefined, undefined, enter(scope, 'recvObject', given, RECV));
}
