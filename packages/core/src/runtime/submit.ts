/**
 * Starts a checked collective. A brief one on a shared heap is tried at once, without becoming an entry of the queue:
 * if the peers are there too it is over within the call, and has then cost one small object and its handle.
 */
import { platform } from '#platform';
import type { Engine } from '../backend/engine.js';
import type { Progress } from '../backend/link.js';
import { Call, type Operands, type Special } from '../calls/call.js';
import type { CallPlan } from '../calls/plan.js';
import type { Given } from '../checks.js';
import { anyClaimed } from '../data/claims.js';
import type { TypedArray } from '../data/dtypes.js';
import type { Context } from './context.js';
import { driver } from './driver.js';
import { settledHandle, type Handle } from './handle.js';
import type { Scope } from './operation.js';
import * as patience from './patience.js';

/** How long the call spins for its peers before it returns a pending handle. */
const SPIN_MS = 0.03;
const POLLS_PER_CLOCK = 64;
/** Or, where it may not spin, how long it sleeps: once for the agreement, and once for the data. */
const NAP_MS = 0.1;
const MOST_NAPS = 2;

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
  const operands = { plan, input, output };
  const plain = plan.brief && special === undefined && options.signal === undefined && options.timeoutMs === undefined;
  if (
    !plain ||
    scope !== context ||
    !queue.idle ||
    anyClaimed() ||
    context.failure !== undefined ||
    context.trace !== undefined
  ) {
    const call = new Call(scope, operands, result, options, special);
    return call.admit() ? queue.add(call) : call.toHandle();
  }

  context.calls++;
  context.engine.begin(operands, ++context.rounds);
  const done = spin(context, operands);
  if (done) {
    context.bytesSent += plan.bytesOut;
    context.bytesReceived += plan.bytesIn;
    queue.previous = plan;
    queue.finished++;
    if (!driver.mustYield()) return settledHandle(result, context.blocking);
  }
  return carryOn(new Call(scope, operands, result, options, undefined), done);
}

/** Returns whether the call is done. Anything else, a mismatch or an error included, comes up again in the queue. */
function spin(context: Context, operands: Operands): boolean {
  const { engine } = context;
  const progress = context.link.progress!;
  try {
    for (let polls = 1, until = 0; ; polls++) {
      const outcome = engine.advance(operands);
      if (outcome === 'done') return true;
      if (outcome === 'working') continue;
      if (outcome !== 'waiting') return false;
      if (patience.spinMs(progress) === 0) return context.blocking && nap(engine, progress, operands);
      if (polls % POLLS_PER_CLOCK !== 0) continue;
      const now = platform.now();
      if (now > (until ||= now + SPIN_MS)) return false;
    }
  } catch {
    return false;
  }
}

/** Where a peer needs this thread's core, the quickest way to finish is to hand it over. */
function nap(engine: Engine, progress: Progress, operands: Operands): boolean {
  for (let naps = 0; ;) {
    progress.arm();
    const outcome = engine.advance(operands);
    if (outcome === 'working') continue;
    if (outcome !== 'waiting' || naps++ === MOST_NAPS) return outcome === 'done';
    progress.block(NAP_MS);
    patience.skippedOne();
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
