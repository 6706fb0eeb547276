/**
 * What a joiner and the member that it is connected to say to each other. A joiner is a rank that wants to join a running job.
 *
 *   joiner: join      member: job, or refused
 *   joiner: ready     It has loaded the job's backend, and now waits in the member's join queue.
 *   member: ping      joiner: pong
 *   member: invite    Both open the larger link, with the member as the hub of the joiner's exchanges.
 *   member: admitted, or retry
 */
import type { ErrorRecord } from '../../errors.js';
import type { Connection } from '../../membership/connection.js';
import type { ToHub } from '../../membership/exchange.js';
import type { EndpointInfo } from './endpoint.js';
import type { JobName } from './identity.js';
import type { Origin } from './origin.js';

/** What the other ranks of a larger world need to know of one. */
export interface RankInfo {
  readonly endpoint: EndpointInfo;
  /** A joiner has the local rank and the rank that its launcher gave it, if any. */
  readonly localRank: number | undefined;
  readonly rank?: number;
  readonly origin?: Origin;
}

/** What the ranks of a larger world need in order to open its link. */
export interface Invitation {
  /** Makes this link's keys and channels differ from every other's. */
  readonly run: string;
  /** How many of the ranks are members already. They come first. */
  readonly oldSize: number;
  readonly ranks: readonly RankInfo[];
}

/** The first message. It and `refused` keep their shapes between releases. */
export interface JoinRequest {
  readonly version: number;
}

/** What a joiner says. */
export type ToMember =
  | (({ readonly join: JoinRequest } | ToHub) & { readonly type?: undefined })
  | { readonly type: 'ready'; readonly origin?: Origin }
  | { readonly type: 'pong'; readonly info: RankInfo };

/** What a member says. */
export type ToJoiner =
  | { readonly type: 'refused'; readonly error: ErrorRecord }
  | { readonly type: 'job'; readonly name: JobName; readonly backend: string; readonly jobInfo: unknown }
  | { readonly type: 'ping' }
  | { readonly type: 'invite'; readonly rank: number; readonly invitation: Invitation }
  | { readonly type?: undefined; readonly values: unknown[] }
  /** The link did not open, and the joiner goes on waiting. It has an `error` unless another joiner was at fault. */
  | { readonly type: 'retry'; readonly error?: ErrorRecord }
  | { readonly type: 'admitted' };

/** A member's connection to a joiner. */
export type JoinerConnection = Connection<ToMember, ToJoiner>;
/** A joiner's connection to a member. */
export type MemberConnection = Connection<ToJoiner, ToMember>;
