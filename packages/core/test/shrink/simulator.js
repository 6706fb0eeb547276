// A test double of time and of the network, under real communicators. It takes over this thread's clock and timers.
import { platform } from '../../dist/node/platform.js';
import { driver } from '../../dist/runtime/driver.js';

const realTurn = setImmediate;
const NO_CAPABILITIES = { blocking: false, backgroundProgress: false, passiveTarget: false };

/** The simulator that is running. */
let active;
const activate = (simulator) => (active = simulator);
let clock = 0;

platform.now = () => clock;
platform.warn = () => {};
// Core shares these among the ranks of a thread, so they run whatever has become of the rank that asked.
platform.defer = platform.afterMicrotasks = (run) => {
  const rank = active.current;
  active.schedule(clock, undefined, () => ((active.current = rank), run()));
};
globalThis.setTimeout = (run, ms = 0) => active.schedule(clock + Math.max(ms, 1), active.current, run);
globalThis.clearTimeout = (event) => event && (event.run = undefined);

export class Simulator {
  /** The rank whose code is running. */
  current = undefined;
  #events = [];
  #linkEvents = [];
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

  get now() {
    return clock - this.#start;
  }

  backend = {
    name: 'simulated',
    probe: async () => ({}),
    open: async ({ rank }, events) => {
      this.#linkEvents[rank] = events;
      return {
        capabilities: NO_CAPABILITIES,
        memory: { borrow: (bytes) => new Uint8Array(bytes), giveBack() {} },
        post: (to, context, head, body, done) => {
          const bytes = Buffer.concat([head, body]);
          this.#send(rank, to, () => this.#linkEvents[to].note(rank, context, bytes));
          done?.();
        },
        cancel() {},
        close: async () => this.#depart(rank, 'left'),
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
        if (a !== b && isCut(a, b))
          this.at(noticedAt, b, () => this.#linkEvents[b].gone(a, { how: 'silent', why: 'is cut off' }));
      }
    }
  }

  /** It dies once it has sent `notes` more, or soon anyway, so that a broadcast of its own may reach only some. */
  kill(rank, ms, notes) {
    this.at(ms, undefined, () => (this.#lastNotes[rank] = notes));
    this.at(ms + 20, undefined, () => this.#depart(rank, 'exited'));
  }

  #depart(rank, how) {
    if (this.#dead.has(rank)) return;
    this.#lastNotes[rank] = undefined;
    for (let to = 0; to < this.size; to++) {
      if (to !== rank) this.#send(rank, to, () => this.#linkEvents[to].gone(rank, { how, why: 'has ended' }));
    }
    this.#dead.add(rank);
  }

  isDead(rank) {
    return this.#dead.has(rank);
  }

  #send(from, to, deliver) {
    if (this.#lastNotes[from] !== undefined && this.#lastNotes[from]-- === 0) this.#depart(from, 'exited');
    if (this.#dead.has(from)) return;
    const key = from * this.size + to;
    let ms = Math.max(this.now + this.delayOf(from, to), this.#lastArrival.get(key) ?? 0);
    for (const cut of [...this.#cuts, ...this.#cuts])
      if (cut.isCut(from, to) && ms >= cut.from && ms < cut.until) ms = cut.until;
    this.#lastArrival.set(key, ms);
    this.at(ms, to, deliver);
  }

  schedule(at, rank, run) {
    const event = { at, rank, run };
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
      this.current = rank;
      run();
      for (let i = 0; i < 8; i++) await undefined;
    }
    // Those of dead and hung ranks would otherwise be polled for ever.
    driver.sessions.clear();
  }
}
