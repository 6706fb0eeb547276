/**
 * The short path of a collective on a shared heap: a few integers, one entry into the protocol, and a settled handle.
 * Only if a peer is late does the call get a plan and a place in the queue, which resumes the same code.
 */
import { platform } from '#platform';
import type { Collective } from '../backend/engine.js';
import { Status, type ShortPath } from '../backend/internal.js';
import { Call, type Special } from '../calls/call.js';
import { readersOf, writersOf } from '../calls/collectives.js';
import { codesOf, stateLabel } from '../calls/descriptor.js';
import { SHORT_BYTES } from '../calls/plan.js';
import type { Given } from '../checks.js';
import { NO_BYTES } from '../data/arrays.js';
import { anyClaimed, checkFree } from '../data/claims.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { fillWith } from '../ops/identity.js';
import type { PreMulSum } from '../ops/pre-mul-sum.js';
import type { Reduction } from '../ops/reduction.js';
import { scalarOf } from '../ops/scales.js';
import type { Context } from './context.js';
import type { Handle } from './handle.js';
import { finishedHandle, hasSoundLimits, type Scope } from './operation.js';
import { GIVE_UP, NOT_YET_WAITED, pause } from './waiting.js';

/** The short path, if a collective could start on it now. */
export function openShortPath({ context, queue }: Scope): ShortPath | undefined {
  return queue.idle && context.failure === undefined ? context.shortPath : undefined;
}

/** Whether the short path takes these options. Any that is wrong is left for the planner, which says why. */
function takesOptions(options: Given): boolean {
  const { algorithm, memory, label, reproducible } = options;
  return (
    algorithm === undefined &&
    memory === undefined &&
    (label === undefined || typeof label === 'string') &&
    (reproducible === undefined || typeof reproducible === 'boolean') &&
    hasSoundLimits(options)
  );
}

function takesOp(collective: Collective, op: Reduction, type: ElementType): boolean {
  if (op.kind === 'custom' || (op.kind === 'avg' && collective.from !== 'all')) return false;
  return op.misfit(type) === undefined && (op.kind !== 'preMulSum' || (op as PreMulSum).region === undefined);
}

/** Returns the detail. */
function annotate(path: ShortPath, label: string | undefined, op: Reduction | undefined): Uint8Array {
  const statement = stateLabel(label);
  if (op?.kind === 'preMulSum') (op as PreMulSum).readScalar(scalarOf(statement));
  path.annotate(statement.descriptor, statement.detail);
  return statement.detail;
}

/** Goes on for as long as the peers keep coming, and nothing else of this thread's could be what they wait for. */
function linger(
  context: Context,
  path: ShortPath,
  first: Status,
  input: TypedArray | undefined,
  output: TypedArray | undefined,
): Status {
  let status = first;
  for (let until = NOT_YET_WAITED; status === Status.Waiting || status === Status.Working;) {
    if (status === Status.Working) until = NOT_YET_WAITED;
    else if (context.session.hasWorkBesides(context)) break;
    else if ((until = pause(context.link.progress!, until)) === GIVE_UP) break;
    status = path.resume(input, output, context.looks);
  }
  return status;
}

/** Runs a checked collective whose blocks are equal. Returns nothing, having done nothing, if it is not one for this path. */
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
  const { context, queue, parent } = scope;
  const path = openShortPath(scope);
  const bytes = count * type.bytes;
  if (path === undefined || bytes > SHORT_BYTES || special?.copiesInput === true || !takesOptions(options)) return;
  if (op !== undefined && !takesOp(collective, op, type)) return;
  if (anyClaimed()) {
    if (input !== undefined && input !== output) checkFree(collective.name, input, false, parent);
    if (output !== undefined) checkFree(collective.name, output, true, parent);
  }

  const { rank, size } = context;
  const label = options.label as string | undefined;
  const codes = codesOf(collective, type, op, options.reproducible !== false);
  const detail = label === undefined && op?.kind !== 'preMulSum' ? NO_BYTES : annotate(path, label, op);
  const inline = (collective.splitsInput ? bytes * size : bytes) <= context.engine.inlineBytes;
  if (parent === undefined) context.calls++;
  context.rounds++;
  let status = Status.Waiting;
  try {
    status = path.start(inline, codes, count, root, input, output, context.looks);
    if (status !== Status.Done) status = linger(context, path, status, input, output);
  } catch (thrown) {
    context.failFrom(collective.name, thrown);
  }
  if (status !== Status.Done) {
    const plan = context.planner.plan(collective, type, count, op, root, options);
    return handOver(new Call(scope, { plan, input, output }, result, options, special));
  }

  context.bytesSent += bytes * readersOf(collective, rank, size, root);
  context.bytesReceived += bytes * writersOf(collective, rank, size, root);
  queue.finishedShort(codes, count, root, detail);
  if (special?.identity !== undefined) fillWith(output!, special.identity);
  const handle = finishedHandle(scope, special?.scalar === true ? output![0] : result);
  context.session.glance();
  return handle;
}

/** A mismatch comes up again in the queue, which reports it. */
function handOver(call: Call): Handle<unknown> {
  const { context, queue } = call.scope;
  call.begun = call.isShort = true;
  call.startedAt = platform.now();
  if (context.failure === undefined) return queue.add(call);
  call.fail(context.failure);
  return call.toHandle();
}
