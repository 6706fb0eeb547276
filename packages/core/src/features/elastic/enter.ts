/** What `init` and `elastic` share: a rank starts its job or joins it, as its settings say. */
import { platform } from '#platform';
import type { FullContext } from '../../membership/create.js';
import { Identity } from './identity.js';
import { join } from './join.js';
import type { Settings } from '../../membership/settings.js';
import { startWorld } from './start.js';

/** A rank's child inherits the variables that place the rank. Unless its own options place it, it is a world of one. */
export function withoutInheritedRank(settings: Settings, joinOption: unknown): Settings {
  const { rank, size, rendezvous, ticket } = settings;
  const isPlaced = joinOption === true || [rank, size, rendezvous, ticket].some((option) => option !== undefined);
  if (isPlaced || platform.isRankInherited?.() !== true) return settings;
  return { ...settings, rank: 0, size: 1, rendezvous: [], join: false };
}

/** A job that accepts no newcomers needs no identity once it has started. */
export async function identityOf(settings: Settings): Promise<Identity> {
  return new Identity(settings.elastic ? (await platform.elastic?.())?.provenanceOf(settings) : undefined);
}

export async function enter(settings: Settings, identity: Identity, isElastic: boolean): Promise<FullContext> {
  const context = await (settings.join === false
    ? startWorld(settings, identity)
    : join(settings, identity, isElastic));
  if (settings.rank === undefined) platform.takeRank?.();
  return context;
}
