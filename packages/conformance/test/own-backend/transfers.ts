/** Matched transfers. A send waits until its receiver says that it is ready. */
import type { Done, Link, Route } from '@tutti/core/backend';
import type { Frames } from './frames.js';

interface Transfer {
  readonly bytes: Uint8Array;
  readonly done: Done;
}

interface Queues {
  readonly sends: (Transfer & { readonly remote: number })[];
  readonly receives: Transfer[];
  ready: number;
}

export function transfersOver(frames: Frames): Pick<Link, 'send' | 'recv' | 'cancel'> {
  const contexts = new Map<number, Map<string, Queues>>();
  const cancelled = new Set<number>();

  function queuesOf(context: number, peer: number, key: number): Queues {
    const all = contexts.get(context) ?? new Map<string, Queues>();
    const queues = all.get(`${peer} ${key}`) ?? { sends: [], receives: [], ready: 0 };
    contexts.set(context, all.set(`${peer} ${key}`, queues));
    return queues;
  }

  function match(context: number, peer: number, key: number): void {
    for (const queues = queuesOf(context, peer, key); queues.ready > 0 && queues.sends.length > 0;) {
      if (cancelled.has(context)) return;
      queues.ready--;
      const { remote, bytes, done } = queues.sends.shift()!;
      frames.send(peer, 'data', [remote, key], [bytes], () => cancelled.has(context) || done());
    }
  }

  frames.on.ready = (from, [context, key]) => {
    queuesOf(context, from, key).ready++;
    match(context, from, key);
  };
  frames.on.data = (from, [context, key], body) => {
    const transfer = queuesOf(context, from, key).receives.shift();
    transfer?.bytes.set(body);
    transfer?.done();
  };
  const own = (route: Route): number => route.contexts[route.rank];

  return {
    send(route, to, key, _eager, bytes, done) {
      queuesOf(own(route), route.members[to], key).sends.push({ bytes, done, remote: route.contexts[to] });
      match(own(route), route.members[to], key);
    },
    recv(route, from, key, _eager, bytes, done) {
      queuesOf(own(route), route.members[from], key).receives.push({ bytes, done });
      frames.send(route.members[from], 'ready', [route.contexts[from], key]);
    },
    cancel(route) {
      cancelled.add(own(route));
      contexts.delete(own(route));
    },
  };
}
