/** Finds out whether a call's buffers are in host or device memory, and sends it down the path for those. */
import type { Collective } from '../backend/engine.js';
import type { MemoryKind } from '../runtime/calls/device-selection.js';
import type { CallPlan } from '../runtime/calls/plan.js';
import type { Given } from '../checks.js';
import type { Device } from '../data/device.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { Region, type Elements } from '../data/region.js';
import { isPassive } from '../device/base-device.js';
import { submitToDevice } from '../device-calls/device-call.js';
import { invalid } from '../errors.js';
import type { Reduction } from '../data/ops/reduction.js';
import { Call, type Special } from '../runtime/call.js';
import type { Handle } from '../runtime/handle.js';
import type { Scope } from '../runtime/operation.js';
import { runShort } from '../runtime/short-path.js';
import { elementsOf } from './arguments.js';

/**
 * Whether a device is the link's own, or one whose data is staged through host memory. Throws if the link refuses it.
 */
export function kindOfDevice({ context }: Scope, where: string, name: string, device: Device): MemoryKind {
  const { deviceLink } = context.link;
  if (device === deviceLink?.device) return 'own';
  const refusal = deviceLink?.refuses(device);
  if (refusal === undefined) return isPassive(device) ? 'passive' : 'staged';
  throw invalid(`${where}: \`${name}\` ${refusal}`);
}

/** The kind of device memory that a buffer is in, or undefined for host memory. */
export function kindOf(scope: Scope, where: string, name: string, value: unknown): MemoryKind | undefined {
  const elements = elementsOf(where, name, value);
  return elements instanceof Region ? kindOfDevice(scope, where, name, elements.device!) : undefined;
}

/** Adds a kind of device memory to a call's options. */
export function withMemory(options: Given, memory: MemoryKind | undefined): Given {
  return memory === undefined ? options : { ...options, memory };
}

/** Adds the kind of memory that `data` and `out` are in to the options, unless both are in host memory. */
export function withMemoryOf(scope: Scope, where: string, options: Given, data: unknown): Given {
  const { out } = options;
  return ArrayBuffer.isView(data) && (out === undefined || ArrayBuffer.isView(out))
    ? options
    : withDeviceMemory(scope, where, options, data);
}

const PRECEDENCE: readonly MemoryKind[] = ['own', 'staged', 'passive'];

function withDeviceMemory(scope: Scope, where: string, options: Given, data: unknown): Given {
  const kinds = [kindOf(scope, where, 'data', data), kindOf(scope, where, 'out', options.out)];
  return withMemory(
    options,
    PRECEDENCE.find((kind) => kinds.includes(kind)),
  );
}

/** Starts a checked collective whose blocks are equal. */
// eslint-disable-next-line max-params -- an object of arguments would be an allocation on the short path
export function start(
  scope: Scope,
  collective: Collective,
  type: ElementType,
  count: number,
  op: Reduction | undefined,
  root: number,
  input: Elements | undefined,
  output: Elements | undefined,
  result: unknown,
  options: Given,
  special: Special | undefined,
): Handle<unknown> {
  // The casts are safe: the short path refuses a call whose options name a kind of device memory.
  const from = input as TypedArray | undefined;
  const to = output as TypedArray | undefined;
  const handle = runShort(scope, collective, type, count, op, root, from, to, result, options, special);
  if (handle !== undefined) return handle;
  const plan = scope.context.planner.plan(collective, type, count, op, root, options);
  return enqueue(scope, plan, input, output, result, options, special);
}

/** Adds a planned call to the communicator's queue. */
export function enqueue(
  scope: Scope,
  plan: CallPlan,
  input: Elements | undefined,
  output: Elements | undefined,
  result: unknown,
  options: Given,
  special: Special | undefined,
): Handle<unknown> {
  if (!plan.onHost) return submitToDevice(scope, plan, input, output, result, options, special);
  const call = new Call(
    scope,
    { plan, input: input as TypedArray, output: output as TypedArray },
    result,
    options,
    special,
  );
  return call.admit() ? scope.queue.add(call) : call.toHandle();
}
