/**
 * The short path of a collective on a shared heap: a few integers, one entry into the protocol, and a settled handle.
 * Only if a peer is late does the call get a plan and join the queue, which resumes the same code.
 */
import { platform } from '#platform';
import type { Collective } from '../backend/engine.js';
import { Status, type ShortPath } from '../backend/internal.js';
import { ANY_ORDER, codesOf, stateLabel } from './calls/descriptor.js';
import { SHORT_BYTES } from './calls/plan.js';
import type { PreMulSum } from './calls/pre-mul-sum.js';
import { scalarOf } from './calls/scales.js';
import type { Given } from '../checks.js';
import { anyClaimed, checkFree } from '../data/claims.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { fillWith } from '../data/ops/identity.js';
import type { Reduction } from '../data/ops/reduction.js';
import { Call, type Special } from './call.js';
import type { Context } from './context.js';
import type { Handle } from './handle.js';
import { finishedHandle, hasSoundLimits, type Scope } from './operation.js';
import { waitInCall } from './waiting.js';

// V8 folds a module's own constants, but loads an import at each use.
const { Done: DONE, Waiting: WAITING } = Status;
const LONGEST_BYTES = SHORT_BYTES;

/** The short path, if a collective could start on it now. */
export function openShortPath({ context, queue }: Scope): ShortPath | undefined {
  return queue.head === undefined && !queue.advancing ? context.shortPath : undefined;
}

/** Whether a call has none of the rarely used options. */
function isBare(options: Given): boolean {
  return (
    options.algorithm === undefined &&
    options.memory === undefined &&
    options.label === undefined &&
    options.reproducible === undefined &&
    options.timeoutMs === undefined &&
    options.signal === undefined
  );
}

/**
 * Whether the short path can run a call with this op and these options. Invalid ones go to the planner, which says what
 * is wrong.
 */
function takes(collective: Collective, type: ElementType, op: Reduction | undefined, options: Given): boolean {
  const { algorithm, memory, label = '', reproducible = true } = options;
  if (algorithm !== undefined || memory !== undefined || !hasSoundLimits(options)) return false;
  if (typeof label !== 'string' || typeof reproducible !== 'boolean') return false;
  if (op === undefined) return true;
  if (op.kind === 'custom' || (op.kind === 'avg' && collective.from !== 'all')) return false;
  return op.misfit(type) === undefined && (op.kind !== 'preMulSum' || (op as PreMulSum).region === undefined);
}

function annotate(path: ShortPath, label: string | undefined, op: Reduction | undefined): void {
  if (label === undefined && op?.kind !== 'preMulSum') return;
  const statement = stateLabel(label);
  if (op?.kind === 'preMulSum') (op as PreMulSum).readScalar(scalarOf(statement));
  path.annotate(statement.descriptor, statement.detail);
}

function checkBuffers(
  { parent }: Scope,
  where: string,
  input: TypedArray | undefined,
  output: TypedArray | undefined,
): void {
  if (input !== undefined && input !== output) checkFree(where, input, false, parent);
  if (output !== undefined) checkFree(where, output, true, parent);
}

/** This is a function of its own, so that a call which need not wait allocates no closure. */
function spinForPeers(
  context: Context,
  path: ShortPath,
  first: Status,
  input: TypedArray | undefined,
  output: TypedArray | undefined,
): Status {
  return waitInCall(context, context, first, (spinCount) => path.resume(input, output, spinCount));
}

/**
 * Runs a collective whose arguments are checked and whose blocks are equal. Returns undefined, with nothing changed, if
 * the call cannot take the short path. It takes its arguments one by one, as an object for them would be allocated on
 * every call.
 */
// eslint-disable-next-line max-params -- an object of arguments would be an allocation on the short path
export function runShort(
  scope: Scope,
  collective: Collective,
  type: ElementType,
  count: number,
  op: Reduction | undefined,
  root: number,
  input: TypedArray | undefined,
  output: TypedArray | undefined,
  result: unknown,
  options: Given,
  special: Special | undefined,
): Handle<unknown> | undefined {
  const { context, queue } = scope;
  const path = openShortPath(scope);
  if (path === undefined || count * type.bytes > LONGEST_BYTES || special?.copiesInput === true) return undefined;
  const isUsual = isBare(options) && (op === undefined || op.isUniversal);
  if (!isUsual && !takes(collective, type, op, options)) return undefined;
  if (anyClaimed()) checkBuffers(scope, collective.name, input, output);
  let codes = codesOf(collective, type, op);
  let label: string | undefined;
  if (!isUsual) {
    label = options.label as string | undefined;
    annotate(path, label, op);
    if (options.reproducible === false) codes |= ANY_ORDER;
  }

  if (scope.parent === undefined) context.calls++;
  context.rounds++;
  let status: Status = WAITING;
  try {
    status = path.start(codes, count, root, input, output, context.spinCount);
    if (status !== DONE) status = spinForPeers(context, path, status, input, output);
  } catch (thrown) {
    context.failFrom(collective.name, thrown);
  }
  if (status !== DONE) {
    const plan = context.planner.plan(collective, type, count, op, root, options);
    return handOver(new Call(scope, { plan, input, output }, result, options, special));
  }
  queue.finishedShort(codes, count, root, label);
  if (special === undefined) return finishedHandle(scope, result);
  if (special.identity !== undefined) fillWith(output!, special.identity);
  return finishedHandle(scope, special.scalar === true ? output![0] : result);
}

/**
 * Queues a call that has begun here and not finished. If the ranks differ, the queue finds that again and reports it.
 */
function handOver(call: Call): Handle<unknown> {
  const { context, queue } = call.scope;
  call.begun = true;
  call.isShort = true;
  call.round = context.rounds;
  call.startedAt = platform.now();
  if (context.failure === undefined) return queue.add(call);
  call.fail(context.failure);
  return call.toHandle();
}
