/**
 * Lets a rank run on the copy of core that its job imports. A bundled job brings its own copy, whose classes are not
 * those of the copy that `launch` started the rank with. So each copy announces itself, through a global, as it loads.
 */
import { INSTALLED_AT } from '../../../node/installed.js';
import type { LaunchedRank } from '../launched-rank.js';

type LoadCopy = () => Promise<typeof LaunchedRank>;

const LISTENER = Symbol.for('tutti.copy-listener.1');
const slots = globalThis as { [LISTENER]?: (isInstalled: boolean, load: LoadCopy) => void };

export function announceCopy(load: LoadCopy): void {
  slots[LISTENER]?.(INSTALLED_AT !== undefined, load);
}

/**
 * Returns the rank's class from the copy of core that has loaded during `work`, if any. An installed copy does not replace
 * another installed one.
 */
export async function copyLoadedBy(work: () => Promise<unknown>): Promise<typeof LaunchedRank | undefined> {
  let announced: LoadCopy | undefined;
  slots[LISTENER] = (isInstalled, load): void => {
    if (!isInstalled || INSTALLED_AT === undefined) announced = load;
  };
  try {
    await work();
  } finally {
    delete slots[LISTENER];
  }
  return announced?.();
}
