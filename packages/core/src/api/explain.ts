import { COLLECTIVE_NAMES, COLLECTIVES } from '../calls/collectives.js';
import { checkChoice, checkCount, checkOptions } from '../checks.js';
import { checkDType, TYPES } from '../data/dtypes.js';
import type { Context } from '../runtime/context.js';
import type { Choice } from '../schedules/selection.js';
import { evenShare, opOf } from './arguments.js';

const KNOWN = new Set(['dtype', 'count', 'op', 'reproducible', 'algorithm']);
const NAMES = COLLECTIVE_NAMES.filter((name) => name !== 'compose');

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
  const { algorithm, reason } = context.planner.planAfresh(where, collective, type, count, op, 0, options, {});
  return { algorithm, reason };
}
