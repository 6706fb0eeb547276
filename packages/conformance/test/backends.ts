// Backends that are wrong in one way each. They wrap one that is right.
import type { Backend, Group, Link } from '@tutti/core/backend';
import { bare } from './own-backend/index.js';

function changed(name: string, change: (link: Link, group: Group) => Partial<Link>): Backend {
  return {
    name,
    probe: (self) => bare.probe(self),
    async open(group, events) {
      const link = await bare.open(group, events);
      return { ...link, ...change(link, group) };
    },
  };
}

export const right = bare;

export const reversedFold = changed('reversed fold', ({ memory }) => ({
  memory: { ...memory, fold: (spec, sources, targets) => memory.fold(spec, sources.toReversed(), targets) },
}));

/** Rank 1's first transfer is reported as sent, and never is. */
export const droppedTransfer = changed('dropped transfer', (link, { rank }) => {
  let sends = 0;
  return { send: (...args) => (rank === 1 && sends++ === 0 ? args[5]() : link.send(...args)) };
});

export const swappedBlocks = changed('swapped blocks', (link) => ({
  send(route, to, key, eager, bytes, done) {
    const half = 8 * Math.floor(bytes.length / 16);
    const swapped = bytes.slice();
    swapped.set(bytes.subarray(half, 2 * half));
    swapped.set(bytes.subarray(0, half), half);
    link.send(route, to, key, eager, swapped, done);
  },
}));

export const spinning = changed('spinning', (link, { rank }) => ({
  send(...args) {
    while (rank === 1);
    link.send(...args);
  },
}));

export const exiting = changed('exiting', (link, { rank }) => ({
  send: (...args) => (rank === 1 ? process.exit(7) : link.send(...args)),
}));

export const throwingLater = changed('throwing later', (link) => ({
  send() {
    setTimeout(() => {
      throw new RangeError(`no route for ${link.details?.transport}`);
    });
  },
}));

export const neverClosing = changed('never closing', () => ({ close: () => new Promise(() => {}) }));

export const notOpening = changed('not opening', () => {
  throw new Error('the port is taken');
});

const onlyOn = (wanted: string): Backend => ({
  ...bare,
  probe: async ({ placement }) => (placement === wanted ? {} : { refused: `it needs ${wanted}` }),
});

export const onlyThreads = onlyOn('threads');
export const onlyProcesses = onlyOn('processes');
