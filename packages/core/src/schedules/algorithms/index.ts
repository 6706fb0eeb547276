import type { Algorithm } from '../schedule.js';
import { binomial } from './binomial.js';
import { bruck } from './bruck.js';
import { chain } from './chain.js';
import { direct } from './direct.js';
import { dissemination } from './dissemination.js';
import { halvingDoubling } from './halving-doubling.js';
import { ring } from './ring.js';
import { rsAg, sliced } from './sliced.js';
import { TWO_LEVEL } from './two-level.js';

/** The flat algorithms, which take no account of hosts. */
export const ALGORITHMS: ReadonlyMap<string, Algorithm> = new Map(
  [direct, rsAg, sliced, bruck, ring, halvingDoubling, binomial, chain, dissemination].map((one) => [one.name, one]),
);

/**
 * All algorithms, in the order of their numbers in a call's descriptor. An engine runs the first two itself, so they
 * have no schedule.
 */
export const ALGORITHM_NAMES: readonly string[] = ['inline', 'shared-heap', ...ALGORITHMS.keys(), TWO_LEVEL];
