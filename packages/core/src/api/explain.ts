/** `explain` plans a call without running it, and reports the algorithm that was chosen. */
import { COLLECTIVE_NAMES, COLLECTIVES } from '../runtime/calls/collectives.js';
import type { MemoryKind } from '../runtime/calls/device-selection.js';
import { checkChoice, checkCount, checkOptions } from '../checks.js';
import type { Device } from '../data/device.js';
import { checkDType, TYPES } from '../data/dtypes.js';
import { HostDevice } from '../device/host-device.js';
import { invalid } from '../errors.js';
import type { Context } from '../runtime/context.js';
import type { Choice } from '../schedules/selection.js';
import { show } from '../wording.js';
import { evenShare, opOf } from './arguments.js';
import { kindOfDevice, withMemory } from './placement.js';

const KNOWN = new Set(['dtype', 'count', 'op', 'reproducible', 'algorithm', 'device']);
const NAMES = COLLECTIVE_NAMES.filter((name) => name !== 'compose');

function memoryOf(context: Context, device: unknown): MemoryKind | undefined {
  if (device === undefined || device instanceof HostDevice) return undefined;
  if (typeof device === 'object' && device !== null && 'supports' in device)
    return kindOfDevice(context, 'explain', 'device', device as Device);
  throw invalid(`explain: \`device\` must be a Device, but is ${show(device)}.`);
}

export function explain(context: Context, name: unknown, given: unknown): Choice {
  const where = 'explain';
  const collective = COLLECTIVES[checkChoice(where, 'collective', name, NAMES)];
  const options = checkOptions(where, given, KNOWN);
  const hasData = collective.from !== 'none';
  const type = hasData ? checkDType(where, options.dtype) : TYPES.u8;
  const length = hasData ? checkCount(where, 'count', options.count) : 0;
  const count = collective.splitsInput
    ? evenShare(context, where, 'count', length, 'count` as a multiple of `comm.size')
    : length;
  const op = collective.reduces ? opOf(context, where, options.op) : undefined;
  const planned = withMemory(options, memoryOf(context, options.device));
  const { algorithm, reason } = context.planner.planAfresh(where, collective, type, count, op, 0, planned, {});
  return { algorithm, reason };
}
