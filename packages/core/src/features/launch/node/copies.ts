/**
 * Lets a rank run on the copy of core that its job imports. A bundled job brings its own copy, whose classes are not
 * those of the copy that `launch` started the rank with. So each copy offers itself, through a global, as it loads.
 */
import type { LaunchedRank } from '../launched-rank.js';
import { INSTALLED_AT } from '../../../node/installed.js';

type Offer = (isInstalled: boolean, load: () => Promise<typeof LaunchedRank>) => void;

const OFFER = Symbol.for('tutti.offer-copy.1');
const slots = globalThis as { [OFFER]?: Offer };

export function offerCopy(load: Parameters<Offer>[1]): void {
  slots[OFFER]?.(INSTALLED_AT !== undefined, load);
}

/**
 * Returns the copy of core that has loaded during `work`, if any. An installed copy does not replace another installed
 * one.
 */
export async function copyLoadedBy(work: () => Promise<unknown>): Promise<typeof LaunchedRank | undefined> {
  let offered: Parameters<Offer>[1] | undefined;
  slots[OFFER] = (isInstalled, load): void => {
    if (!isInstalled || INSTALLED_AT === undefined) offered = load;
  };
  try {
    await work();
  } finally {
    delete slots[OFFER];
  }
  return offered?.();
}
