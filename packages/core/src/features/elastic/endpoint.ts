/** What growing needs of a platform. A door is where a member listens for newcomers. */
import type { Network } from '../../backend/network.js';
import type { Bootstrap } from '../../membership/bootstrap.js';
import type { News } from '../../membership/news.js';
import type { Settings } from '../../membership/settings.js';
import type { Provenance } from './identity.js';
import type { MembersLine, NewcomersLine } from './protocol.js';

/** What the other ranks need in order to reach one, as JSON. */
export interface Card {
  readonly host: string;
}

/** One rank's means of being found by newcomers, and of opening a link with them. */
export interface Site {
  readonly placement: 'threads' | 'processes';
  /** What a newcomer learns of the job, so as to keep a door of its own. */
  readonly job: unknown;
  readonly joinAddress: string | undefined;
  /** When somebody last came to the door, who may yet turn out to be a newcomer. */
  readonly stirredAt: number;
  /** Nothing of a door keeps the process alive. It may be called again, once the job has grown. */
  openDoor(onLine: (line: MembersLine) => void): Promise<void>;
  closeDoor(): void;
  card(): Card;
  reach(cards: readonly Card[], rank: number, run: string): Reach;
}

/** The way to the other ranks of one link. */
export interface Reach {
  readonly network: Network | undefined;
  readonly hasExited: (rank: number) => boolean;
  /** Among threads: makes an exchange that carries shared memory of one that cannot. Every rank calls it first. */
  connect?(plain: Bootstrap['exchange']): Promise<Bootstrap['exchange']>;
  /** The link has opened, or will not. In that case, what still waits for a peer fails. */
  finish(isOpen: boolean): void;
  close(): void;
}

/** A door that has answered. */
export interface Found {
  readonly line: NewcomersLine;
  /** Makes this rank's site from what the member says of the job. */
  siteIn(job: unknown): Site;
}

/** A search for a live job. */
export interface Search {
  /** Where it looks, and why it has found nothing, for the error if time runs out. */
  readonly obstacle: string;
  /** Whether this rank has what it takes to start the job with others, should none be running. */
  readonly canStart: boolean;
  /** What this rank's launcher has given it. */
  readonly rank: number | undefined;
  readonly localRank: number | undefined;
  /**
   * Knocks at doors until `knock` says that one has answered. Rejects with the signal's reason. `onNone` is
   * called once every door has been tried, and none may be that of a member which is only slow to answer.
   */
  find(knock: (line: NewcomersLine) => Promise<boolean>, signal: AbortSignal, onNone?: () => void): Promise<Found>;
  /**
   * The settings with which to try the usual start, which `stop` ends early. With `mayLack`, they leave out the ranks
   * that a launcher has seen end for good. There are none where no further try can succeed.
   */
  nextStart(mayLack: boolean, stop: AbortController): Promise<Partial<Settings> | undefined>;
}

export interface ElasticPlatform {
  provenanceOf(settings: Settings): Provenance;
  siteOf(bootstrap: Bootstrap, settings: Settings): Site;
  /** It also looks at `known`, where members of this rank's job used to listen. */
  search(settings: Settings, known: readonly string[]): Search;
  tellLauncher(news: News): void;
}
