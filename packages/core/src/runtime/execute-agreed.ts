/** Runs the schedules of a call that its engine has only agreed on. They run on the rank's own thread. */
import { COLLECTIVES } from './calls/collectives.js';
import { scalarOf } from './calls/scales.js';
import { classFor } from '../data/arrays.js';
import { TYPES } from '../data/dtypes.js';
import { Custom } from '../data/ops/custom-op.js';
import type { Call } from './call.js';
import { Execution, type Arrays, type Extras, type Segmented } from './execution.js';

const BY_MESSAGES = { algorithm: 'dissemination' };

/** Each rank's scalar, for a `preMulSum` that has just been agreed on. */
export function scalarsOf({ plan, scope: { context } }: Call): Uint8Array[] | undefined {
  if (plan.kernel !== 'preMulSum') return undefined;
  return Array.from({ length: context.size }, (_, rank) => scalarOf(context.engine.statement(rank)).slice());
}

function extrasOf(call: Call): Extras {
  const { context } = call.scope;
  const { op, type } = call.plan;
  if (!(op instanceof Custom)) return { scalars: scalarsOf(call) };
  const Class = classFor(type, call.input);
  return {
    fold: (sources, targets, prefixes) =>
      context.runUserCode(`custom op '${op.name}'`, () => op.fold(Class, sources, targets, prefixes)),
    // A custom op may throw on any rank, and then no rank's handle may resolve. So the call ends with a barrier.
    closing: context.planner.plan(COLLECTIVES.barrier, TYPES.u8, 0, undefined, 0, BY_MESSAGES).segments().schedule(0),
  };
}

export function executeAgreed(
  call: Call,
  segments: Segmented = call.plan.segments(),
  arrays: Arrays = call,
): Execution {
  const { plan, round, scope } = call;
  return new Execution(
    scope.context,
    { plan, round, input: arrays.input, output: arrays.output },
    segments,
    extrasOf(call),
  );
}
