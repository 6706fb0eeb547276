/** Sends and receives, of arrays and of objects. */
import { checkInteger, type Given } from '../checks.js';
import { typeOfArray } from '../data/arrays.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { MAX_TAG } from '../limits.js';
import type { Handle } from '../runtime/handle.js';
import { ANY, Recv, Send } from '../runtime/messages.js';
import type { Scope } from '../runtime/operation.js';
import { arrayOf, enter, optionNames, rankOf, refuseAlgorithm } from './arguments.js';
import { serialize } from './objects.js';

const SEND = optionNames('to', 'tag');
const RECV = optionNames('from', 'tag');

function tagOf(where: string, { tag = 0 }: Given): number {
  return checkInteger(where, 'tag', tag, 0, MAX_TAG);
}

function post(
  scope: Scope,
  where: string,
  type: ElementType | undefined,
  data: TypedArray,
  options: Given,
): Handle<unknown> {
  refuseAlgorithm(where, options);
  const message = new Send(scope, rankOf(scope, where, 'to', options.to), tagOf(where, options), type, data, options);
  const handle = scope.context.mailbox.send(message);
  scope.adopt?.(message);
  return handle;
}

function expect(
  scope: Scope,
  where: string,
  type: ElementType | undefined,
  out: TypedArray | undefined,
  options: Given,
): Handle<unknown> {
  refuseAlgorithm(where, options);
  const from = options.from === 'any' ? ANY : rankOf(scope, where, 'from', options.from);
  const message = new Recv(scope, from, options.tag === 'any' ? ANY : tagOf(where, options), type, out, options);
  const handle = scope.context.mailbox.recv(message);
  scope.adopt?.(message);
  return handle;
}

export function send(scope: Scope, data: unknown, given: unknown): Handle<unknown> {
  const options = enter(scope, 'send', given, SEND);
  const array = arrayOf('send', 'data', data);
  return post(scope, 'send', typeOfArray('send', 'data', array, options.dtype), array, options);
}

export function recv(scope: Scope, out: unknown, given: unknown): Handle<unknown> {
  const options = enter(scope, 'recv', given, RECV);
  const array = arrayOf('recv', 'out', out);
  return expect(scope, 'recv', typeOfArray('recv', 'out', array, options.dtype), array, options);
}

export function sendObject(scope: Scope, value: unknown, given: unknown): Handle<unknown> {
  const options = enter(scope, 'sendObject', given, SEND);
  return post(scope, 'sendObject', undefined, serialize('sendObject', value), options);
}

export function recvObject(scope: Scope, given: unknown): Handle<unknown> {
  return expect(scope, 'recvObject', undefined, undefined, enter(scope, 'recvObject', given, RECV));
}
