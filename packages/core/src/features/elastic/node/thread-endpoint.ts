/**
 * A thread's door, and its way to a larger world. Threads that have no port to each other meet on broadcast channels,
 * which in Node carry shared memory and never leave the process.
 */
import { randomUUID } from 'node:crypto';
import { BroadcastChannel } from 'node:worker_threads';
import type { Bootstrap } from '../../../membership/bootstrap.js';
import { Line, type MembersLine } from '../protocol.js';
import type { Card, Reach, Site } from '../endpoint.js';
import { hasEnded, ownLife, type Life } from './thread-liveness.js';

export const THREAD_SCHEME = 'thread://';
const CHECK_MS = 50;

/** On the job's channel: a newcomer asks for doors, each member offers its own, and the newcomer visits one. */
export type Call =
  | { readonly type: 'seek'; readonly newcomer: string }
  | { readonly type: 'offer' | 'visit'; readonly newcomer: string; readonly door: string; readonly life: Life };

export function openChannel<Message>(name: string, take: (message: Message) => void): BroadcastChannel {
  const channel = new BroadcastChannel(`tutti ${name}`);
  channel.onmessage = (event): void => take((event as { data: Message }).data);
  channel.unref();
  return channel;
}

/** A line on the channel of that name, which ends when the thread at its other end does. Null says that it has closed. */
export function threadLine<In, Out>(name: string, peer: Life): Line<In, Out> {
  const channel = openChannel<In | null>(name, (message) => (message === null ? line.close() : line.deliver(message)));
  let isSuspected = false;
  // The second look lets in what the peer sent just before it ended.
  const timer = setInterval(() => (isSuspected ? line.close() : (isSuspected = hasEnded(peer))), CHECK_MS).unref();
  const line: Line<In, Out> = new Line({
    send: (message) => channel.postMessage(message),
    close(): void {
      clearInterval(timer);
      channel.postMessage(null);
      channel.close();
    },
  });
  return line;
}

export class ThreadSite implements Site {
  readonly placement = 'threads';
  stirredAt = -Infinity;
  private channel: BroadcastChannel | undefined;

  constructor(readonly job: string) {}

  get joinAddress(): string | undefined {
    return this.channel && THREAD_SCHEME + this.job;
  }

  openDoor(onLine: (line: MembersLine) => void): Promise<void> {
    const door = randomUUID();
    this.channel ??= openChannel<Call>(this.job, (call) => {
      const { newcomer } = call;
      this.stirredAt = performance.now();
      if (call.type === 'seek')
        this.channel?.postMessage({ type: 'offer', newcomer, door, life: ownLife() } satisfies Call);
      if (call.type !== 'visit' || call.door !== door) return;
      const line: Line<never, object> = threadLine(newcomer, call.life);
      // The newcomer knocks only once it knows that this end listens.
      line.send({});
      onLine(line);
    });
    return Promise.resolve();
  }

  closeDoor(): void {
    this.channel?.close();
    this.channel = undefined;
  }

  card(): Card {
    return { host: '' };
  }

  reach(cards: readonly Card[], rank: number, run: string): Reach {
    const posted = new Map<string, unknown>();
    const channel = openChannel<[string, unknown]>(run, (entry) => (posted.set(...entry), onPost?.()));
    let onPost: (() => void) | undefined;
    let lives: Life[] = [];
    let round = 0;
    /** Each rank posts its value, and a plain exchange then shows that all have. */
    const share = async <T>(plain: Bootstrap['exchange'], value: T): Promise<T[]> => {
      const keyOf = (from: number): string => `${round} ${from}`;
      round++;
      channel.postMessage([keyOf(rank), value]);
      posted.set(keyOf(rank), value);
      await plain(0);
      // They are on their way, but this thread may not have read them yet.
      while (cards.some((_, from) => !posted.has(keyOf(from))))
        await new Promise<void>((resolve) => (onPost = resolve));
      return cards.map((_, from) => posted.get(keyOf(from)) as T);
    };
    return {
      network: undefined,
      hasExited: (other) => hasEnded(lives[other]),
      async connect(plain): Promise<Bootstrap['exchange']> {
        // A channel gets only what is posted after it has been opened.
        await plain(0);
        lives = await share(plain, ownLife());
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
