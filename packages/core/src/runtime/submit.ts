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
import type { Context } from './context.js';
import { driver } from './driver.js';
import { settledHandle, type Handle } from './handle.js';
import type { Scope } from './operation.js';
import * as patience from './patience.js';

/** How long the call spins for its peers before it returns a pending handle. */
const SPIN_MS = 0.03;
const FIRST_LOOKS = 256;
const POLLS_PER_CLOCK = 64;
/** Or, where it may not spin, how long it sleeps: once for the agreement, and once for the data. */
const NAP_MS = 0.1;
const MOST_NAPS = 2;
const MOST_TURNS = 128;

/** The last brief call of a communicator. A loop that makes it again reuses its checks, its operands and its handle. */
export class Brief implements Operands {
  readonly length: number;
  /** A handle that has settled never changes, so every repetition can return the same one. */
  handle: Handle<unknown> | undefined = undefined;

  constructor(
    readonly plan: CallPlan,
    readonly input: TypedArray | undefined,
    readonly output: TypedArray | undefined,
    readonly result: unknown,
    /** It was made with one array and no options. */
    readonly isBare: boolean,
  ) {
    this.length = input?.length ?? 0;
  }
}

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
  if (last?.plan === plan && last.input === input && last.output === output && last.result === result)
    return run(context, last);
  return run(
    context,
    (context.brief = new Brief(plan, input, output, result, options === NO_OPTIONS && input === result)),
  );
}

/** Runs the last call again if this one is the same. Only an array's length can change, and so only that is checked anew. */
export function repeat(scope: Scope, collective: Collective, data: unknown): Handle<unknown> | undefined {
  const { context } = scope;
  const last = context.brief;
  if (last === undefined || last.input !== data || !last.isBare || last.plan.collective !== collective)
    return undefined;
  const isSame = last.length === (data as TypedArray).length && last.length > 0;
  return isSame && scope === context && context.closing === undefined && isClear(context)
    ? run(context, last)
    : undefined;
}

function run(context: Context, brief: Brief): Handle<unknown> {
  const { plan } = brief;
  const { queue } = context;
  context.calls++;
  const ms = patience.spinMs(context.link.progress!);
  const done =
    context.engine.beginAgain!(brief, ++context.rounds, ms === 0 ? 1 : FIRST_LOOKS) || spin(context, brief, ms);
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
function spin(context: Context, operands: Operands, ms: number): boolean {
  const { engine } = context;
  try {
    let outcome = ms === 0 ? 'waiting' : poll(engine, operands);
    if (outcome === 'waiting') outcome = linger(context, operands);
    return outcome === 'done';
  } catch {
    return false;
  }
}

/** The hot loop has no clock and no rare branch, so V8 compiles it once. */
function poll(engine: Engine, operands: Operands): Outcome {
  let outcome: Outcome = 'working';
  for (let polls = 0; outcome === 'working' || (outcome === 'waiting' && polls < POLLS_PER_CLOCK); polls++) {
    outcome = engine.advance(operands);
  }
  return outcome;
}

function linger({ engine, link, blocking }: Context, operands: Operands): Outcome {
  const progress = link.progress!;
  for (const until = platform.now() + SPIN_MS; patience.spinMs(progress) > 0;) {
    const outcome = poll(engine, operands);
    if (outcome !== 'waiting') return outcome;
    if (platform.now() > until) break;
  }
  if (progress.giveWay !== undefined) return takeTurns(engine, progress.giveWay, operands);
  if (patience.spinMs(progress) > 0) return 'waiting';
  return blocking && nap(engine, progress, operands) ? 'done' : 'waiting';
}

function takeTurns(engine: Engine, giveWay: () => void, operands: Operands): Outcome {
  let outcome = engine.advance(operands);
  for (let turns = 0; outcome === 'working' || (outcome === 'waiting' && turns++ < MOST_TURNS);) {
    if (outcome === 'waiting') giveWay();
    outcome = engine.advance(operands);
  }
  return outcome;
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
