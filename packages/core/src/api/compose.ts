/** `compose`, and the form of it that core's own composed collectives use. */
import { COLLECTIVES } from '../runtime/calls/collectives.js';
import type { Given } from '../checks.js';
import { typeOfArray } from '../data/arrays.js';
import { TYPES } from '../data/dtypes.js';
import type { Elements } from '../data/region.js';
import { invalid } from '../errors.js';
import type { Reduction } from '../data/ops/reduction.js';
import type { Call } from '../runtime/call.js';
import { Composition, type Body } from '../runtime/composition.js';
import type { Context } from '../runtime/context.js';
import type { Handle } from '../runtime/handle.js';
import type { Scope } from '../runtime/operation.js';
import { show } from '../wording.js';
import { elementsOf, enter, optionNames, refuseAlgorithm } from './arguments.js';
import { enqueue, kindOf } from './placement.js';

/** Describes a composed call to `submitComposed`. */
export interface Recipe {
  readonly name: string;
  /** The arguments that ranks must agree on, as the user should see them in an error. */
  readonly signature: string;
  readonly reads?: readonly Elements[];
  readonly writes?: readonly Elements[];
  /** An op that the body uses, and that must outlast it. */
  readonly op?: Reduction;
  /** Whether the call moves little data, all of it in host memory, and runs none of the user's code. */
  readonly short?: boolean;
  /**
   * Whether the body may start before the ranks have agreed on the call. Such a body must seal its queue after its last
   * call.
   */
  readonly startsEarly?: boolean;
}

export function submitComposed<C extends Context>(
  scope: Scope<C>,
  { name, signature, reads, writes, op, short, startsEarly }: Recipe,
  options: Given,
  body: Body<C>,
): Handle<unknown> {
  for (const buffer of [...(reads ?? []), ...(writes ?? [])]) kindOf(scope, name, 'a buffer', buffer);
  const extras = { signature: `${name}(${signature})` };
  const plan = scope.context.planner.planAfresh(name, COLLECTIVES.compose, TYPES.u8, 0, undefined, 0, options, extras);
  const compose = (call: Call): Composition<C> => new Composition(scope.context, call, body);
  const special = { reads, writes, op, short, startsEarly, where: name, compose };
  return enqueue(scope, plan, undefined, undefined, undefined, options, special);
}

/** The options that a composed collective hands to the round that moves its data. */
export function passedOn({ dtype, algorithm, reproducible }: Given): Given {
  return { dtype, algorithm, reproducible };
}

export function buffersOf(where: string, name: string, list: unknown, dtype?: unknown): Elements[] {
  if (!Array.isArray(list)) throw invalid(`${where}: \`${name}\` must be an Array of buffers, but is ${show(list)}.`);
  return Array.from(list, (buffer, i) => {
    const array = elementsOf(where, `${name}[${i}]`, buffer);
    typeOfArray(where, `${name}[${i}]`, array, dtype);
    return array;
  });
}

/** Writes a signature as JSON with sorted keys, so that equal signatures have equal texts. */
function textOf(signature: unknown): string {
  const sorted = (_: string, value: unknown): unknown => {
    if (typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value))) return show(value);
    if (typeof value !== 'object' || value === null || Object.getPrototypeOf(value) !== Object.prototype) return value;
    return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
  };
  try {
    return typeof signature === 'string' ? signature : (JSON.stringify(signature, sorted) ?? '');
  } catch (cause) {
    throw invalid(
      `compose: \`signature\` must be a JSON value, but is ${show(signature)} that cannot be written as one.`,
      cause,
    );
  }
}

const KNOWN = optionNames('name', 'signature', 'reads', 'writes');

export function compose<C extends Context>(
  scope: Scope<C>,
  given: unknown,
  body: unknown,
  wrap: (inner: Scope<C>) => unknown,
): Handle<unknown> {
  const options = enter(scope, 'compose', given, KNOWN);
  const { name, reads = [], writes = [] } = options;
  refuseAlgorithm('compose', options);
  if (typeof name !== 'string' || name === '')
    throw invalid(`compose: \`name\` must be a string that is not empty, but is ${show(name)}.`);
  if (typeof body !== 'function' || body.constructor.name.startsWith('Async')) {
    throw invalid('compose: `body` must be a generator function: write function*, and yield where you would await.');
  }
  const recipe = {
    name,
    signature: textOf(options.signature),
    reads: buffersOf('compose', 'reads', reads),
    writes: buffersOf('compose', 'writes', writes),
  };
  return submitComposed(scope, recipe, options, (inner) =>
    (body as (inner: unknown) => ReturnType<Body<C>>)(wrap(inner)),
  );
}
