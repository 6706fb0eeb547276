/** `gateway`: how a page or a worker finds its job. */
import { TuttiError, type Gateway } from '@tutti/core';
import {
  invalid,
  pause,
  show,
  untilAborted,
  type AskToJoin,
  type FoundMember,
  type GatewayRoute,
  type JobSearch,
} from '@tutti/core/internal';
import { Visit } from './visit.js';

/** The least time between two connections to one gateway. Up to as much again is added, so that tabs do not all come at once. */
const RETRY_MS = 500;

class GatewaySearch implements JobSearch {
  readonly canStart = false;
  readonly rank = undefined;
  readonly localRank = undefined;
  private hasReachedGateway = false;

  constructor(
    private readonly url: string,
    private readonly waitForTurn: () => Promise<void>,
  ) {}

  /** Errors leave out the query, which may hold what `admit` asks for. */
  private get name(): string {
    return this.url.split('?')[0];
  }

  get obstacle(): string {
    return this.hasReachedGateway
      ? `The gateway at ${this.name} has found no job that accepts joining ranks`
      : `No gateway answers at ${this.name}`;
  }

  async find(ask: AskToJoin, signal: AbortSignal): Promise<FoundMember> {
    for (;;) {
      await untilAborted(signal, this.waitForTurn());
      const visit = new Visit(this.url, (isOpen) => {
        this.hasReachedGateway = isOpen;
      });
      const { connection } = visit;
      if (await connection.closeOnAbort(signal, ask(connection))) return visit;
      connection.close();
      if (visit.refusal !== undefined)
        throw new TuttiError(
          'ERR_RENDEZVOUS',
          `the gateway at ${this.name} has refused this visitor: ${visit.refusal}`,
        );
    }
  }

  nextStart(): Promise<undefined> {
    return Promise.resolve(undefined);
  }
}

function addressOf(given: unknown): URL {
  const refusal = (): TuttiError =>
    invalid(
      `gateway: the address must be a URL such as wss://example.org/tutti, or in a page a path, but is ${show(given)}.`,
    );
  if (!(given instanceof URL) && (typeof given !== 'string' || given.trim() === '')) throw refusal();
  let url: URL;
  try {
    url = new URL(given, globalThis.location?.href);
  } catch {
    throw refusal();
  }
  url.protocol = url.protocol.replace(/^http/, 'ws');
  url.hash = '';
  if (!/^wss?:$/.test(url.protocol)) throw refusal();
  return url;
}

/**
 * Returns the `join` option with which a page or a worker becomes a rank of the job behind a gateway. `url` is the address
 * at which `attachGateway` answers. It may be relative to the page, as `'/tutti'` is.
 */
export function gateway(url: string | URL): Gateway {
  const { href } = addressOf(url);
  let nextAt = 0;
  const waitForTurn = async (): Promise<void> => {
    const waitMs = nextAt - performance.now();
    if (waitMs > 0) await pause(waitMs);
    nextAt = performance.now() + RETRY_MS * (1 + Math.random());
  };
  const route: GatewayRoute = { url: href, search: () => new GatewaySearch(href, waitForTurn) };
  return route;
}
