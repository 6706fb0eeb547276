/** Where a call's buffers are, and so who runs it. */
import type { Special } from '../calls/call.js';
import type { MemoryKind } from '../calls/device-selection.js';
import type { CallPlan } from '../calls/plan.js';
import type { Given } from '../checks.js';
import type { TypedArray } from '../data/dtypes.js';
import { Region, type Elements } from '../data/region.js';
import { submitToDevice } from '../device/device-call.js';
import type { Device } from '../device/device.js';
import { invalid } from '../errors.js';
import type { Handle } from '../runtime/handle.js';
import type { Scope } from '../runtime/operation.js';
import { submit } from '../runtime/submit.js';
import { elementsOf } from './arguments.js';

export function kindOfDevice({ context }: Scope, where: string, name: string, device: Device): MemoryKind {
  const { deviceLink } = context.link;
  if (device === deviceLink?.device) return 'own';
  const refusal = deviceLink?.refuses(device);
  if (refusal === undefined) return 'staged';
  throw invalid(`${where}: \`${name}\` ${refusal}`);
}

export function kindOf(scope: Scope, where: string, name: string, value: unknown): MemoryKind | undefined {
  const elements = elementsOf(where, name, value);
  return elements instanceof Region ? kindOfDevice(scope, where, name, elements.device!) : undefined;
}

export function withMemory(options: Given, memory: MemoryKind | undefined): Given {
  if (memory === undefined) return options;
  const { reproducible = false } = options;
  return { ...options, memory, reproducible };
}

/** The options, with the kind of memory added unless both `data` and `out` are the host's. */
export function placed(scope: Scope, where: string, options: Given, data: unknown): Given {
  const { out } = options;
  return ArrayBuffer.isView(data) && (out === undefined || ArrayBuffer.isView(out))
    ? options
    : placedElsewhere(scope, where, options, data);
}

function placedElsewhere(scope: Scope, where: string, options: Given, data: unknown): Given {
  const kinds = [kindOf(scope, where, 'data', data), kindOf(scope, where, 'out', options.out)];
  return withMemory(options, kinds.includes('own') ? 'own' : (kinds[0] ?? kinds[1]));
}

export function start(
  scope: Scope,
  plan: CallPlan,
  input: Elements | undefined,
  output: Elements | undefined,
  result: unknown,
  options: Given,
  special: Special | undefined,
): Handle<unknown> {
  return plan.onHost
    ? submit(scope, plan, input as TypedArray, output as TypedArray, result, options, special)
    : submitToDevice(scope, plan, input, output, result, options, special);
}
