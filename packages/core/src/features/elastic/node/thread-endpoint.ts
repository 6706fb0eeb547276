/**
 * Where joiners find a thread, and how it reaches the other threads of a larger world. Threads that have no port to each
 * other talk over broadcast channels, which in Node carry shared memory and never leave the process.
 */
import { randomUUID } from 'node:crypto';
import { BroadcastChannel } from 'node:worker_threads';
import { Connection } from '../../../membership/connection.js';
import type { Exchange } from '../../../transport/attempt.js';
import type { Endpoint, EndpointInfo, LinkNetwork, OnJoin } from '../endpoint.js';
import type { ToMember } from '../protocol.js';
import { hasEnded, ownLiveness, type Liveness } from './thread-liveness.js';

export const THREAD_SCHEME = 'thread://';
/** How often a connection checks that the thread at its other end still runs. */
const CHECK_MS = 50;

/** On the job's channel, a joiner searches for members, each member answers, and the joiner connects to one of them. */
export type Discovery =
  | { readonly type: 'search'; readonly joiner: string }
  | {
      readonly type: 'answer' | 'connect';
      readonly joiner: string;
      readonly member: string;
      readonly liveness: Liveness;
    };

export function openChannel<Message>(name: string, take: (message: Message) => void): BroadcastChannel {
  const channel = new BroadcastChannel(`tutti ${name}`);
  channel.onmessage = (event): void => take((event as { data: Message }).data);
  channel.unref();
  return channel;
}

/** A connection on the channel of that name. It closes when the peer posts null, or when the peer's thread ends. */
export function threadConnection<In, Out>(name: string, peer: Liveness): Connection<In, Out> {
  const channel = openChannel<In | null>(name, (message) =>
    message === null ? connection.close() : connection.deliver(message),
  );
  let hadEnded = false;
  // It closes only at the next check, so that what the peer sent just before it ended can arrive.
  const timer = setInterval(() => {
    if (hadEnded) connection.close();
    else hadEnded = hasEnded(peer);
  }, CHECK_MS).unref();
  const connection: Connection<In, Out> = new Connection({
    send: (message) => channel.postMessage(message),
    close(): void {
      clearInterval(timer);
      channel.postMessage(null);
      channel.close();
    },
  });
  return connection;
}

export class ThreadEndpoint implements Endpoint {
  readonly placement = 'threads';
  readonly jobInfo = undefined;
  lastActivityAt = -Infinity;
  private channel: BroadcastChannel | undefined;

  /** `job` names the job's channel. */
  constructor(private readonly job: string) {}

  get joinAddress(): string | undefined {
    return this.channel && THREAD_SCHEME + this.job;
  }

  listen(onJoin: OnJoin): Promise<void> {
    const member = randomUUID();
    const accept = async (joiner: string, liveness: Liveness): Promise<void> => {
      const connection = threadConnection<ToMember, object>(joiner, liveness);
      // The joiner sends its request only once it knows that this end listens.
      connection.send({});
      const request = await connection.receive();
      if (request !== undefined && 'join' in request && this.channel !== undefined) onJoin(connection, request.join);
      else connection.close();
    };
    this.channel ??= openChannel<Discovery>(this.job, (message) => {
      const { joiner } = message;
      this.lastActivityAt = performance.now();
      if (message.type === 'search')
        this.channel?.postMessage({ type: 'answer', joiner, member, liveness: ownLiveness() } satisfies Discovery);
      if (message.type === 'connect' && message.member === member) void accept(joiner, message.liveness);
    });
    return Promise.resolve();
  }

  close(): void {
    this.channel?.close();
    this.channel = undefined;
  }

  info(): EndpointInfo {
    return { host: '' };
  }

  networkFor(endpoints: readonly EndpointInfo[], rank: number, run: string): LinkNetwork {
    const posted = new Map<string, unknown>();
    let onPost: (() => void) | undefined;
    const channel = openChannel<[string, unknown]>(run, ([key, value]) => {
      posted.set(key, value);
      onPost?.();
    });
    let threads: Liveness[] = [];
    let round = 0;
    /** Each rank posts its value on the channel, and a plain exchange then shows that all have done so. */
    const share = async <T>(plain: Exchange, value: T): Promise<T[]> => {
      round++;
      const keys = endpoints.map((_, from) => `${round} ${from}`);
      channel.postMessage([keys[rank], value]);
      posted.set(keys[rank], value);
      await plain(0);
      // The values have been posted, but this thread may not have read them all yet.
      while (!keys.every((key) => posted.has(key))) {
        await new Promise<void>((resolve) => {
          onPost = resolve;
        });
      }
      return keys.map((key) => posted.get(key) as T);
    };
    return {
      network: undefined,
      hasExited: (other) => hasEnded(threads[other]),
      async connect(plain): Promise<Exchange> {
        // A channel gets only what is posted after it has been opened.
        await plain(0);
        threads = await share(plain, ownLiveness());
        return (value) => share(plain, value);
      },
      finish(): void {
        channel.close();
        posted.clear();
      },
      close() {},
    };
  }
}
