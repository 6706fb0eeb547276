/** What a rank says of itself for `tutti status`. Ranks are those of its world, which a `grow` replaces with a new one. */

/** What does not change while a world lasts. */
export interface World {
  /** Random, and the same on every rank. */
  readonly id: string;
  /** For each rank, the name of its host. */
  readonly hosts: readonly string[];
}

/** The call that a rank waits in. */
export interface Wait {
  readonly call: string;
  /** How long the call has been pending. */
  readonly ms: number;
  /** The ranks that it may be waiting for. Empty if any rank could end the wait, or if that is unknown. */
  readonly ranks: readonly number[];
  /** For a collective: a name for its communicator that all the members share, and its agreement round. */
  readonly collective?: readonly [communicator: string, round: number];
}

export interface Activity {
  /** How many calls the rank has made on its open communicators, and for how long that number has stood. */
  readonly calls: number;
  readonly quietMs: number;
  readonly wait?: Wait;
  readonly lastCollective?: string;
  /** The messages that have come and that no receive has matched. */
  readonly unmatched?: string;
  readonly failure?: string;
  /** The ranks that this one knows to have ended. */
  readonly ended: readonly number[];
  /** Some of the times since the world began, each with how long the rank had waited by then. The last is the present. */
  readonly waited: readonly (readonly [atMs: number, waitMs: number])[];
}

/** Where a rank keeps its latest `Activity`. Neither method throws, since a job must not fail for the sake of its status. */
export interface StatusFile {
  write(activity: Activity): void;
  remove(): void;
}

/** Present on a platform where `tutti status` can run. */
export interface StatusPlatform {
  /** This host's name, and a random id. A world takes the first id that its ranks offer. */
  introduce(): { readonly host: string; readonly id: string };
  open(world: World, rank: number, backend: string, first: Activity): StatusFile | undefined;
}

/** The share of waiting that `tutti status` calls recent is that of this many milliseconds. */
export const RECENT_MS = 10_000;
