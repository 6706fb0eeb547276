/**
 * What growing needs of a platform. Node has it twice: for processes over TCP, and for threads over broadcast channels.
 * `@tutti/web` has it for a visitor, which is a rank that reaches its job through a gateway.
 */
import type { Network } from '../../backend/network.js';
import type { Bootstrap } from '../../membership/bootstrap.js';
import type { News } from '../../membership/news.js';
import type { Gateway } from '../../membership/options.js';
import type { Settings } from '../../membership/settings.js';
import type { Exchange } from '../../transport/attempt.js';
import type { Provenance } from './identity.js';
import type { JoinerConnection, JoinRequest, MemberConnection } from './protocol.js';

/** What the other ranks need in order to reach an endpoint, as JSON. A platform may add to it. */
export interface EndpointInfo {
  readonly host: string;
  /** The rank is a visitor, and `host` is its gateway's. */
  readonly isVisitor?: true;
}

export type OnJoin = (connection: JoinerConnection, request: JoinRequest) => void;

/** Where joiners find one rank, and how that rank reaches the others of a larger world. */
export interface Endpoint {
  readonly placement: 'threads' | 'processes';
  /** What a joiner needs to know of the job, in order to make an endpoint of its own. */
  readonly jobInfo: unknown;
  readonly joinAddress: string | undefined;
  /** When somebody last connected, who may yet turn out to be a joiner. */
  readonly lastActivityAt: number;
  /** Listening does not keep the process alive. This is called again once the job has grown, perhaps onto another host. */
  listen(onJoin: OnJoin): Promise<void>;
  close(): void;
  /** A gateway passes `isVisitor`, for an endpoint that stands in for a visitor. */
  info(isVisitor?: true): EndpointInfo;
  /** `endpoints` are those of all the ranks of a new link, among which this one is `rank`. */
  networkFor(endpoints: readonly EndpointInfo[], rank: number, run: string): LinkNetwork;
}

/** How one rank reaches the other ranks of one link. */
export interface LinkNetwork {
  readonly network: Network | undefined;
  readonly hasExited: (rank: number) => boolean;
  /** Among threads, every rank calls this first. It builds an exchange that carries shared memory on one that cannot. */
  connect?(plain: Exchange): Promise<Exchange>;
  /** The link has opened, or never will. In the second case, whatever still waits for a peer fails. */
  finish(isOpen: boolean): void;
  close(): void;
}

/** A member that has answered a join request. */
export interface FoundMember {
  readonly connection: MemberConnection;
  /** Makes this rank's endpoint from the member's `jobInfo`. */
  makeEndpoint(jobInfo: unknown): Endpoint;
}

/** Sends a join request, and resolves to whether a member of this rank's job has answered it. */
export type AskToJoin = (connection: MemberConnection) => Promise<boolean>;

/** A search for a running job. */
export interface JobSearch {
  /** Where it looks, and why it has found nothing, for the error if time runs out. */
  readonly obstacle: string;
  /** Whether this rank could start the job with others, should none be running. */
  readonly canStart: boolean;
  /** The rank and local rank that this process's or thread's launcher has given it. */
  readonly rank: number | undefined;
  readonly localRank: number | undefined;
  /**
   * Connects to listeners until a member answers `ask`. Rejects with the signal's reason. `onNone` is called once every
   * listener has been tried, and none of them may belong to a member that is only slow to answer.
   */
  find(ask: AskToJoin, signal: AbortSignal, onNone?: () => void): Promise<FoundMember>;
  /**
   * Resolves to the settings with which to try the usual start, or to nothing if no further try can succeed. With `mayLack`,
   * they leave out the ranks that a launcher has seen end for good. The search aborts `stop` if that start cannot succeed.
   */
  nextStart(mayLack: boolean, stop: AbortController): Promise<Partial<Settings> | undefined>;
}

/** What a `Gateway` is inside. */
export interface GatewayRoute extends Gateway {
  search(): JobSearch;
}

export interface ElasticPlatform {
  provenanceOf(settings: Settings): Provenance;
  /** The endpoint of a rank that starts a job. */
  endpointOf(bootstrap: Bootstrap, settings: Settings): Endpoint;
  /** The search also tries `known`, the addresses at which members of this rank's job used to listen. */
  search(settings: Settings, known: readonly string[]): JobSearch;
  tellLauncher(news: News): void;
}
