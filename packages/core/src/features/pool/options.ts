/** Checks the options of `spawn`, and of a pool's `close`. */
import { checkOptions, type Given } from '../../checks.js';
import { invalid, TuttiError } from '../../errors.js';
import { readSettings } from '../../membership/settings.js';
import { LIMIT, TIMEOUT, type Kind } from '../../values.js';
import { checkValue, settingOf, variable } from '../../variables.js';
import { show } from '../../wording.js';
import { LAUNCH_OPTIONS, planOf, type LaunchPlan } from '../launch/launch.js';
import type { ResourceLimits } from './types.js';

export type Limit = 'timeoutMs' | 'joinTimeoutMs';

export interface Timeouts extends Readonly<Record<Limit, number>> {
  /** How long a replacement may take to load its module. */
  readonly replacementMs: number;
}

export interface PoolPlan extends LaunchPlan {
  readonly restarts: number;
  readonly concurrency: number | undefined;
  readonly maxQueue: number | undefined;
  readonly env: Readonly<Record<string, string | undefined>> | undefined;
  readonly resourceLimits: ResourceLimits | undefined;
  readonly timeouts: Timeouts;
}

const OWN_OPTIONS = ['restarts', 'joinTimeoutMs', 'concurrency', 'maxQueue', 'env', 'resourceLimits'];
const SPAWN_OPTIONS = new Set([...LAUNCH_OPTIONS, ...OWN_OPTIONS]);
const CLOSE_OPTIONS = new Set(['timeoutMs']);
const HEAP_LIMITS = ['maxOldGenerationSizeMb', 'maxYoungGenerationSizeMb'];
const RESOURCE_LIMITS = new Set([...HEAP_LIMITS, 'codeRangeSizeMb', 'stackSizeMb']);

const CONCURRENCY: Kind<number> = {
  wanted: 'an integer of at least 1, or Infinity',
  read: (given) => LIMIT.read(given) || undefined,
};

const MEGABYTES: Kind<number> = {
  wanted: 'a positive number of MiB',
  read(given) {
    const value = typeof given === 'string' ? Number(given) : given;
    return typeof value === 'number' && value > 0 && value < Infinity ? value : undefined;
  },
};

const CLOSE_TIMEOUT: Kind<number> = {
  wanted: `0, ${TIMEOUT.wanted}`,
  read: (given) => (LIMIT.read(given) === 0 ? 0 : TIMEOUT.read(given)),
};

/** The timeouts that the ranks will have, from the options of `spawn` or else the environment. */
function timeoutsOf(given: Pick<Given, Limit>): Timeouts {
  const { timeoutMs, joinTimeoutMs } = readSettings('spawn', given, new Set(Object.keys(given)));
  // At the first start all ranks load side by side, but a replacement is waited for throughout. So its default is longer.
  const isDefault = (given.joinTimeoutMs ?? variable('TUTTI_JOIN_TIMEOUT_MS')) === undefined;
  return { timeoutMs, joinTimeoutMs, replacementMs: isDefault ? Math.max(timeoutMs, joinTimeoutMs) : joinTimeoutMs };
}

/** It makes a copy, so that a replacement gets the same variables. */
function envOf(given: unknown): PoolPlan['env'] {
  if (given === undefined) return undefined;
  if (typeof given !== 'object' || given === null || Symbol.iterator in given)
    throw invalid(`spawn: \`env\` must be an object of variables, but is ${show(given)}.`);
  const variables = Object.entries(given as Given).map(([name, value]) => {
    if (!/^[^=\0]+$/.test(name)) throw invalid(`spawn: \`env\` has ${show(name)}, which cannot be a variable's name.`);
    if (value === undefined || (typeof value === 'string' && !value.includes('\0'))) return [name, value] as const;
    throw invalid(
      `spawn: \`env.${name}\` must be a string without null characters, or undefined, but is ${show(value)}.`,
    );
  });
  return Object.fromEntries(variables);
}

function resourceLimitsOf(given: unknown, { mode }: LaunchPlan): ResourceLimits | undefined {
  if (given === undefined) return undefined;
  const limits: Record<string, number> = {};
  for (const [name, value] of Object.entries(checkOptions('spawn: `resourceLimits`', given, RESOURCE_LIMITS))) {
    if (value === undefined) continue;
    limits[name] = checkValue('spawn', `resourceLimits.${name}`, value, MEGABYTES);
    if (mode === 'processes' && !HEAP_LIMITS.includes(name)) {
      const message = `spawn: \`resourceLimits.${name}\` is only for threads. Processes take ${HEAP_LIMITS.join(' and ')}.`;
      throw new TuttiError('ERR_UNSUPPORTED', message);
    }
  }
  return limits;
}

export async function poolPlanOf(module: unknown, given: unknown): Promise<PoolPlan> {
  const options = checkOptions('spawn', given, SPAWN_OPTIONS);
  const { restarts = 0, joinTimeoutMs, concurrency, maxQueue, env, resourceLimits, ...others } = options;
  const variables = envOf(env);
  const plan = await planOf('spawn', module, others, true);
  return {
    ...plan,
    restarts: checkValue('spawn', 'restarts', restarts, LIMIT),
    concurrency: settingOf('spawn', 'concurrency', concurrency, CONCURRENCY),
    maxQueue: settingOf('spawn', 'maxQueue', maxQueue, LIMIT),
    env: variables,
    resourceLimits: resourceLimitsOf(resourceLimits, plan),
    timeouts: timeoutsOf({
      timeoutMs: others.timeoutMs ?? (variables?.TUTTI_TIMEOUT_MS || undefined),
      joinTimeoutMs: joinTimeoutMs ?? (variables?.TUTTI_JOIN_TIMEOUT_MS || undefined),
    }),
  };
}

export function closeTimeoutOf(given: unknown): number | undefined {
  return settingOf('close', 'timeoutMs', checkOptions('close', given, CLOSE_OPTIONS).timeoutMs, CLOSE_TIMEOUT);
}
