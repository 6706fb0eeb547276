// The module of the pools that `pool-scenarios.js` calls, in Node and in a browser.
import { transfer } from '@tutti/core';

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const aborted = (signal) => new Promise((resolve) => signal.addEventListener('abort', resolve));

/** It spares the processor where it can. */
function blockFor(ms) {
  if (globalThis.SharedArrayBuffer) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
  else for (const end = performance.now() + ms; performance.now() < end;);
}

const events = [];
let [service, underWay, produced, sent] = [undefined, 0, 0, undefined];

export default async function (comm) {
  service = await comm.service({
    block: blockFor,
    note: (text) => void events.push(text),
    async hold() {
      const { signal } = service;
      await aborted(signal);
      events.push(signal.reason.code);
    },
  });
}

export { dieOn } from './pool.js';
export const note = (_, text) => void events.push(text);
export const takeEvents = () => events.splice(0);
export const rank = (comm) => comm.rank;
export const sum = (comm) => comm.allReduce(1);
export const never = () => new Promise(() => {});
export const blockLater = (_, ms) => void setTimeout(blockFor, 0, ms);
export const variable = (_, name) => process.env[name];

export function block(comm, ms) {
  blockFor(ms);
  return comm.rank;
}

export async function napThenBlock(comm, napMs, blockMs) {
  await sleep(napMs);
  return block(comm, blockMs);
}

/** Returns how many calls of it were under way when it began, itself included. */
export async function nap(_, ms) {
  const count = ++underWay;
  await sleep(ms);
  underWay--;
  return count;
}

export async function untilCancelled(comm) {
  await aborted(comm.signal);
  events.push(comm.signal.reason.code);
}

export function pollSignal(comm) {
  while (!comm.signal.aborted) blockFor(1);
  events.push(comm.signal.reason.code);
}

export async function* count(_, last, { bytes, thenBlockMs = 0, thenThrow } = {}) {
  produced = 0;
  try {
    for (; produced < last; produced++) {
      const ballast = produced % (bytes?.every ?? NaN) === 0 ? new Uint8Array(bytes.length) : undefined;
      yield ballast === undefined ? produced : transfer({ produced, ballast }, bytes.moves ? [ballast.buffer] : []);
    }
    blockFor(thenBlockMs);
    if (thenThrow) throw new RangeError('no more');
    return 'counted';
  } finally {
    events.push('finally');
  }
}

export function* items(_, ...list) {
  yield* list.map((item) => (item === 'unclonable' ? () => 1 : item));
}

export const producedSoFar = () => produced;
export const returnsGenerator = (comm) => items(comm, 1);

export function double(_, { array }) {
  for (let i = 0; i < array.length; i++) array[i] *= 2;
  sent = array;
  return transfer(array, [array.buffer]);
}

export const lengthOfSent = () => sent.length;

export function hoard() {
  for (const kept = []; ;) kept.push(Array(100_000).fill(kept.length + 0.5));
}

/** Calls a service on a rank that is blocked. Returns the codes of the calls, and the pause between two answers. */
export async function callService(_, to) {
  const codeOf = (call) => call.then(() => 'done').catch(({ code }) => code);
  const held = await codeOf(service.with({ timeoutMs: 50 }).at(to).hold());
  const calls = [
    service.at(to).note('first'),
    service.at(to).block(300),
    service.with({ timeoutMs: 50 }).at(to).note('late'),
  ];
  const [firstAt, blockedAt] = await Promise.all(calls.map((call) => codeOf(call).then(() => performance.now())));
  await service.at(to).note('last');
  return { codes: [held, await codeOf(calls[2])], pauseMs: blockedAt - firstAt };
}
