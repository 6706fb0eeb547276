/** The options of `attachGateway`, as users give them. */
import type { IncomingMessage } from 'node:http';

/** The options of `attachGateway`. */
export interface GatewayOptions {
  /**
   * Decides whether a visitor may join, from the request that opens its WebSocket. Only `true` admits it. It is asked again
   * whenever the visitor reconnects. An admitted visitor is a rank, and can read and change all that the job exchanges.
   */
  admit: (request: IncomingMessage) => boolean | Promise<boolean>;
  /** The job's rendezvous, or a member's `joinAddress`. Its variable is `TUTTI_RENDEZVOUS`. */
  rendezvous?: string | readonly string[];
  /** The job's token, which never reaches a visitor. Its variable is `TUTTI_TOKEN`. */
  token?: string;
  /** The job's `network`. It concerns only the way from the gateway to the members. Its variable is `TUTTI_NETWORK`. */
  network?: 'trusted' | 'untrusted';
  /** The path at which the gateway answers. The default is `/tutti`. */
  path?: string;
  /**
   * The origins, such as `https://example.org`, whose pages may connect, besides the server's own.
   * On plain HTTP, a server's own origin must be listed too, unless it is `localhost` or an IP address.
   */
  origins?: readonly string[];
  /** How many visitors may be connected at once. The default is 64. */
  maxVisitors?: number;
}
