/** What `init` and `elastic` share: a rank starts its job or joins it, as its settings say. */
import { platform } from '#platform';
import type { FullContext } from '../../membership/create.js';
import type { Settings } from '../../membership/settings.js';
import { findRanks } from '../../membership/start.js';
import { Identity } from './identity.js';
import { join } from './join.js';
import { startJob } from './start.js';

/** A rank's child inherits the variables that describe that rank. Unless its own options give it a job, it is a world of one. */
export function withoutInheritedRank(settings: Settings, joinOption: unknown): Settings {
  const { rank, size, rendezvous, ticket, gateway } = settings;
  const hasOwnJob =
    joinOption === true || [rank, size, rendezvous, ticket, gateway].some((option) => option !== undefined);
  if (hasOwnJob || platform.isRankInherited?.() !== true) return settings;
  return { ...settings, rank: 0, size: 1, rendezvous: [], join: false };
}

/** Only a job that accepts joiners needs to know who started its ranks. No start of a job ever waits for a visitor. */
export async function identityOf(settings: Settings): Promise<Identity> {
  const hasOrigin = settings.elastic && settings.gateway === undefined;
  return new Identity(hasOrigin ? (await platform.elastic?.())?.provenanceOf(settings) : undefined);
}

/** `isElastic` says that the caller is `elastic`, and not `init`. */
export async function enter(settings: Settings, identity: Identity, isElastic: boolean): Promise<FullContext> {
  const context =
    settings.join === false
      ? await startJob(await findRanks(settings), settings, identity)
      : await join(settings, identity, isElastic);
  if (settings.rank === undefined && settings.gateway === undefined) platform.takeRank?.();
  return context;
}
