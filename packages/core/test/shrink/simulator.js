// A test double of time and of the network, under real communicators. It takes over this thread's clock and timers.
import { AsyncLocalStorage } from 'node:async_hooks';
import { platform } from '../../dist/node-platform.js';
import { driver } from '../../dist/runtime/driver.js';

const realTurn = setImmediate;
const NO_CAPABILITIES = { blocking: false, backgroundProgress: false, passiveTarget: false };

/** The simulator that is running. */
let active;
const activate = (simulator) => (active = simulator);
let clock = 0;
const running = new AsyncLocalStorage();

/** Enough for the sums and maxima of `grow` and `elastic`. */
function fold({ dtype, op }, sources, targets) {
  const Class = { i32: Int32Array, f64: Float64Array }[dtype];
  const combine = { sum: (a, b) => a + b, max: Math.max }[op];
  const arrays = sources.map((bytes) => new Class(Uint8Array.from(bytes).buffer));
  const total = arrays.reduce((left, right) => left.map((one, i) => combine(one, right[i])));
  for (const target of targets) target.set(new Uint8Array(total.buffer));
}

platform.now = () => clock;
platform.warn = () => {};
// Core shares these among the ranks of a thread, so they run whatever has become of the rank that asked.
platform.defer = platform.afterMicrotasks = (run) => {
  const rank = active.current;
  active.schedule(clock, undefined, () => running.run(rank, run));
};
globalThis.setTimeout = (run, ms = 0) => active.schedule(clock + Math.max(ms, 1), active.current, run);
globalThis.clearTimeout = (event) => event && (event.run = undefined);

// A simulated link has no heap, so the large buffer by which core invites a collection would only cost time.
globalThis.ArrayBuffer = new Proxy(ArrayBuffer, {
  construct(Class, [bytes, ...rest]) {
    if (bytes >= 2 ** 27) throw new RangeError('Array buffer allocation failed');
    return new Class(bytes, ...rest);
  },
});

export class Simulator {
  /** Called with the sender and the type of each message, before it is sent. */
  onMessage = undefined;
  #onDeath = new Map();
  #events = [];
  #links = new Map();
  /** By sender and receiver, when the last note arrives. */
  #lastArrival = new Map();
  #dead = new Set();
  /** By rank, how many more notes it sends before it dies. */
  #lastNotes = [];
  #hangs = [];
  #cuts = [];
  #start = clock;

  /** `delayOf(from, to)` is drawn for each note. */
  constructor(size, delayOf) {
    Object.assign(this, { size, delayOf });
    activate(this);
  }

  /** The rank whose code is running. */
  get current() {
    return running.getStore();
  }

  get now() {
    return clock - this.#start;
  }

  /** A grown world's `network` is the list of its ranks, as the simulator numbers them, and the name of its link. */
  backend = {
    name: 'simulated',
    canGrow: true,
    probe: async () => ({}),
    open: async ({ rank, size, network }, events) => {
      const { ranks, run } = network ?? { ranks: [...Array(size).keys()], run: 'first' };
      if (!this.#links.has(run)) this.#links.set(run, { ranks, events: [], closed: new Set(), transfers: new Map() });
      const link = this.#links.get(run);
      link.events[rank] = events;
      const send = (to, deliver) =>
        link.closed.has(rank) || this.send(ranks[rank], ranks[to], () => link.closed.has(to) || deliver());
      /** Pairs the n-th send of a key with its n-th receive. */
      const match = (key, side, half) => {
        const queue = link.transfers.get(key) ?? link.transfers.set(key, [[], []]).get(key);
        queue[side].push(half);
        if (queue[1 - side].length === 0) return;
        const [bytes, { into, done }] = queue.map((halves) => halves.shift());
        into.set(bytes);
        done();
      };
      return {
        capabilities: NO_CAPABILITIES,
        memory: { borrow: (bytes) => new Uint8Array(bytes), giveBack() {}, fold },
        post: (to, context, head, body, done) => {
          const bytes = Buffer.concat([head, body]);
          this.onMessage?.(ranks[rank], head[0] === 0 ? JSON.parse(Buffer.from(body)).type : 'data');
          send(to, () => link.events[to].note(rank, context, bytes));
          done?.();
        },
        send({ members, contexts }, to, key, _, bytes, done) {
          const copy = bytes.slice();
          send(members[to], () => match(`${members[to]} ${contexts[to]} ${rank} ${key}`, 0, copy));
          done();
        },
        recv: ({ members, contexts, rank: own }, from, key, _, into, done) =>
          match(`${rank} ${contexts[own]} ${members[from]} ${key}`, 1, { into, done }),
        cancel({ contexts, rank: own }) {
          for (const key of link.transfers.keys())
            if (key.startsWith(`${rank} ${contexts[own]} `)) link.transfers.delete(key);
        },
        close: async () => this.#leave(link, rank, 'left'),
      };
    },
  };

  at(ms, rank, run) {
    this.schedule(this.#start + ms, rank, run);
  }

  /** The rank runs nothing from one time to another. */
  hang(rank, from, until) {
    this.#hangs.push({ rank, from, until });
  }

  /** Notes for which `isCut(sender, receiver)` are held up, as TCP holds them. With `noticedAt`, the link gives up then. */
  cut(isCut, from, until, noticedAt) {
    this.#cuts.push({ isCut, from, until });
    for (let a = 0; a < this.size && noticedAt !== undefined; a++) {
      for (let b = 0; b < this.size; b++) {
        if (a !== b && isCut(a, b)) this.at(noticedAt, b, () => this.#giveUpOn(a, b));
      }
    }
  }

  #giveUpOn(other, own) {
    for (const { ranks, events, closed } of this.#links.values()) {
      const [a, b] = [ranks.indexOf(other), ranks.indexOf(own)];
      if (a >= 0 && !closed.has(b)) events[b]?.gone(a, { how: 'silent', why: 'is cut off' });
    }
  }

  /** It dies once it has sent `notes` more, or soon anyway, so that a broadcast of its own may reach only some. */
  kill(rank, ms, notes) {
    this.at(ms, undefined, () => (this.#lastNotes[rank] = notes));
    this.at(ms + 20, undefined, () => this.#die(rank));
  }

  #leave({ ranks, events, closed }, rank, how) {
    if (rank < 0 || closed.has(rank)) return;
    closed.add(rank);
    ranks.forEach((to, i) =>
      this.send(ranks[rank], to, () => closed.has(i) || events[i]?.gone(rank, { how, why: 'has ended' })),
    );
  }

  #die(rank) {
    if (this.#dead.has(rank)) return;
    this.#lastNotes[rank] = undefined;
    for (const link of this.#links.values()) this.#leave(link, link.ranks.indexOf(rank), 'exited');
    for (const act of this.#onDeath.get(rank) ?? []) act();
    this.#dead.add(rank);
  }

  /** Calls back as the rank dies, while it can still send. */
  onDeath(rank, act) {
    this.#onDeath.set(rank, [...(this.#onDeath.get(rank) ?? []), act]);
  }

  isDead(rank) {
    return this.#dead.has(rank);
  }

  send(from, to, deliver) {
    if (this.#lastNotes[from] !== undefined && this.#lastNotes[from]-- === 0) this.#die(from);
    if (this.#dead.has(from)) return;
    const key = from * this.size + to;
    let ms = Math.max(this.now + this.delayOf(from, to), this.#lastArrival.get(key) ?? 0);
    for (const cut of [...this.#cuts, ...this.#cuts])
      if (cut.isCut(from, to) && ms >= cut.from && ms < cut.until) ms = cut.until;
    this.#lastArrival.set(key, ms);
    this.at(ms, to, deliver);
  }

  schedule(at, rank, run) {
    const event = { at, rank, run, unref: () => event };
    if (at === Infinity) return event;
    const events = this.#events;
    // Latest first, and in the order of asking among equals.
    let i = events.length;
    while (i > 0 && events[i - 1].at <= at) i--;
    events.splice(i, 0, event);
    return event;
  }

  /** Runs until nothing is left to happen, or the time is up. */
  async run(limitMs) {
    await new Promise(realTurn);
    for (let event; (event = this.#events.pop()) !== undefined;) {
      const { rank, run } = event;
      if (run === undefined || this.#dead.has(rank) || (rank !== undefined && event.at > this.#start + limitMs))
        continue;
      clock = Math.max(clock, event.at);
      const hang = this.#hangs.find((one) => one.rank === rank && this.now >= one.from && this.now < one.until);
      if (hang !== undefined) {
        // It keeps its identity, so that it can still be cancelled.
        this.schedule(this.#start + hang.until + 1e-6, rank, () => event.run?.());
        continue;
      }
      running.run(rank, run);
      // A tick comes once no microtask is left.
      await new Promise(process.nextTick);
    }
    // Those of dead and hung ranks would otherwise be polled for ever.
    driver.sessions.clear();
  }
}
