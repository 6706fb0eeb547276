/**
 * Starts a checked collective. A brief one on a shared heap is tried at once, without becoming an entry of the queue:
 * if the peers are there too it is over within the call, and has then cost one small object and its handle.
 */
import { platform } from '#platform';
import type { Collective, Engine, Outcome } from '../backend/engine.js';
import type { Progress } from '../backend/link.js';
import { Call, type Operands, type Special } from '../calls/call.js';
import type { CallPlan } from '../calls/plan.js';
import { NO_OPTIONS, type Given } from '../checks.js';
import { anyClaimed } from '../data/claims.js';
import type { TypedArray } from '../data/dtypes.js';
import { Brief } from './brief.js';
import type { Context } from './context.js';
import { driver } from './driver.js';
import { settledHandle, type Handle } from './handle.js';
import type { Scope } from './operation.js';
import * as patience from './patience.js';

/** Where a call can neither spin nor give way, how long it sleeps: once for the agreement, and once for the data. */
const NAP_MS = 0.1;
const MOST_NAPS = 2;
const MOST_TURNS = 128;

function isClear({ queue, failure, trace }: Context): boolean {
  return queue.idle && !anyClaimed() && failure === undefined && trace === undefined;
}

export function submit(
  scope: Scope,
  plan: CallPlan,
  input: TypedArray | undefined,
  output: TypedArray | undefined,
  result: unknown,
  options: Given,
  special: Special | undefined,
): Handle<unknown> {
  const { context, queue } = scope;
  const plain = plan.brief && special === undefined && options.signal === undefined && options.timeoutMs === undefined;
  if (!plain || scope !== context || !isClear(context)) {
    const call = new Call(scope, { plan, input, output }, result, options, special);
    return call.admit() ? queue.add(call) : call.toHandle();
  }
  const last = context.brief;
  if (last?.plan !== plan || last.input !== input || last.output !== output || last.result !== result)
    return run(context, (context.brief = new Brief(plan, input, output, result)));
  last.remember(options);
  return run(context, last);
}

/** Runs the last call again, if these arguments make the same one. */
export function repeat(
  scope: Scope,
  collective: Collective,
  data: unknown,
  given: unknown,
): Handle<unknown> | undefined {
  const { context } = scope;
  const last = context.brief;
  if (last === undefined || !last.isMadeBy(collective, data, given)) return undefined;
  return scope === context && context.closing === undefined && isClear(context) ? run(context, last) : undefined;
}

function run(context: Context, brief: Brief): Handle<unknown> {
  const { plan } = brief;
  const { queue } = context;
  context.calls++;
  const looks = patience.looks(context.link.progress!);
  const outcome = context.engine.beginAgain!(brief, ++context.rounds, looks);
  const done = outcome === 'done' || linger(context, brief, outcome, looks);
  if (done) {
    context.bytesSent += plan.bytesOut;
    context.bytesReceived += plan.bytesIn;
    queue.previous = plan;
    queue.finished++;
    if (!driver.mustYield()) return (brief.handle ??= settledHandle(brief.result, context.blocking));
  }
  return carryOn(new Call(context, brief, brief.result, NO_OPTIONS, undefined), done);
}

/** Returns whether the call is done. Anything else, a mismatch or an error included, comes up again in the queue. */
function linger({ engine, link, blocking }: Context, operands: Operands, outcome: Outcome, looks: number): boolean {
  const progress = link.progress!;
  try {
    while (outcome === 'working') outcome = engine.advance(operands, looks);
    if (outcome !== 'waiting') return outcome === 'done';
    if (progress.giveWay !== undefined) return takeTurns(engine, progress.giveWay, operands);
    return looks === 1 ? blocking && nap(engine, progress, operands) : glance(engine, operands) === 'done';
  } catch {
    return false;
  }
}

function glance(engine: Engine, operands: Operands): Outcome {
  let outcome: Outcome = 'working';
  while (outcome === 'working') outcome = engine.advance(operands, 1);
  return outcome;
}

/** It looks less and less often, as each look brings V8 nearer to compiling the whole engine. */
function takeTurns(engine: Engine, giveWay: () => void, operands: Operands): boolean {
  let outcome = glance(engine, operands);
  let turns = 0;
  for (; outcome === 'waiting' && turns < MOST_TURNS; outcome = glance(engine, operands)) {
    for (const end = turns + 1 + (turns >> 2); turns < end; turns++) giveWay();
  }
  patience.gaveWay(turns);
  return outcome === 'done';
}

/** Where a peer needs this thread's core, and it cannot simply give way. */
function nap(engine: Engine, progress: Progress, operands: Operands): boolean {
  for (let naps = 0; ;) {
    progress.arm();
    const outcome = engine.advance(operands);
    if (outcome === 'working') continue;
    if (outcome !== 'waiting' || naps++ === MOST_NAPS) return outcome === 'done';
    progress.block(NAP_MS);
    patience.napped();
    const next = engine.advance(operands);
    if (next !== 'waiting' && next !== 'working') return next === 'done';
  }
}

function carryOn(call: Call, done: boolean): Handle<unknown> {
  call.begun = true;
  call.startedAt = platform.now();
  if (!done) return call.scope.queue.add(call);
  call.succeed();
  return call.toHandle();
}
