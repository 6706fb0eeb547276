/** `init` and `initAll`, which give a program its first communicator. */
import { checkInteger } from '../../checks.js';
import { MAX_THREAD_RANKS } from '../../limits.js';
import { localBootstraps } from '../../membership/bootstrap.js';
import { INIT_ALL_OPTIONS, INIT_OPTIONS, type InitOptions } from '../../membership/options.js';
import { readSettings } from '../../membership/settings.js';
import { communicatorOf } from '../communicator/communicator.js';
import type { Communicator } from '../communicator/types.js';
import { enter, identityOf, withoutInheritedRank } from '../elastic/enter.js';
import { startJob } from '../elastic/start.js';

export type { InitOptions };

/** Joins the world that a launcher or the options describe. With neither, gives a world of one. */
export async function init(options?: InitOptions): Promise<Communicator> {
  const settings = withoutInheritedRank(readSettings('init', options, INIT_OPTIONS), options?.join);
  return communicatorOf(await enter(settings, await identityOf(settings), false));
}

/** Makes every rank of a world in the calling thread. Start an operation on all of them before awaiting any. */
export async function initAll(
  size: number,
  options?: Pick<InitOptions, 'backend' | 'timeoutMs' | 'joinTimeoutMs' | 'heapBytes' | 'signal'>,
): Promise<Communicator[]> {
  checkInteger('initAll', 'size', size, 1, MAX_THREAD_RANKS);
  const settings = { ...readSettings('initAll', options, INIT_ALL_OPTIONS), elastic: false };
  return Promise.all(
    localBootstraps(size).map(async (bootstrap) => communicatorOf(await startJob(bootstrap, settings))),
  );
}
