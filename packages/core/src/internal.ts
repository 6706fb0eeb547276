/** `@tutti/core/internal`: what Tutti's own backends and parts build on. It is not a stable API. */
export * from './backend/internal.js';
export type * from './backend/parts.js';
export { checkCount, checkInteger, checkOptions, checkString } from './checks.js';
export { invalid, reasonOf } from './errors.js';
export type {
  AskToJoin,
  Endpoint,
  EndpointInfo,
  FoundMember,
  GatewayRoute,
  JobSearch,
  LinkNetwork,
} from './features/elastic/endpoint.js';
export type { MemberConnection, ToJoiner, ToMember } from './features/elastic/protocol.js';
export { joinBytes } from './membership/browser/join-bytes.js';
export { Connection } from './membership/connection.js';
export { pause, untilAborted, within } from './membership/timing.js';
export { assemble } from './transport/assemble.js';
export { SPIN_MS } from './transport/host-link.js';
export { pathVariable, switchOf } from './variables.js';
export { bytesOf } from './data/arrays.js';
export { checkDType } from './data/dtypes.js';
export { allEnded } from './data/work.js';
export { messageOf, show } from './wording.js';
