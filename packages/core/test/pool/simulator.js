// A pool's real supervisor, dispatcher and runners, on simulated threads with a simulated clock. A thread that is blocked gets no
// message, timer or microtask. Only the ports and the communicators are stand-ins.
import { TuttiError } from '../../dist/errors.js';
import { Supervisor } from '../../dist/features/pool/caller/supervisor.js';
import { Runner } from '../../dist/features/pool/rank/runner.js';
import { Methods } from '../../dist/features/rpc/methods.js';

export const LONGEST_LATENCY_MS = 0.2;
/** Every event takes a little time, so that code which keeps itself busy cannot stop the clock. */
const EVENT_MS = 0.002;

/** An event loop, which is also the `Clock` of the code that runs on it. */
class Thread {
  blockedUntil = 0;
  isAlive = true;
  events = [];
  microtasks = [];

  constructor(world) {
    this.world = world;
    world.threads.push(this);
  }

  now = () => this.world.time;
  defer = (callback) => void this.after(0, callback);
  afterMicrotasks = (callback) => void this.microtasks.push(callback);

  after(ms, callback) {
    const event = { at: this.now() + ms, callback };
    if (ms < Infinity) this.events.splice(this.events.findLastIndex(({ at }) => at <= event.at) + 1, 0, event);
    return () => (this.events = this.events.filter((other) => other !== event));
  }

  sleep(ms) {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** Stands for a synchronous loop. What awaits it is the first thing to run afterwards. */
  block(ms) {
    this.blockedUntil = this.now() + ms;
    return new Promise((resolve) => this.microtasks.unshift(resolve));
  }

  get nextAt() {
    if (!this.isAlive) return Infinity;
    return Math.max(this.blockedUntil, this.microtasks.length > 0 ? 0 : (this.events[0]?.at ?? Infinity));
  }
}

export class Simulation {
  time = 0;
  threads = [];
  main = new Thread(this);
  /** By rank, its present thread. */
  ranks = [];
  /** The ids of the calls that the pool has sent to a rank. */
  sent = [];
  loadMs = () => 5;
  onTimePassing = () => undefined;

  /** `methodsOf` gives the module of a rank's thread. */
  constructor(random, methodsOf, { memory, ...options }) {
    Object.assign(this, { random, methodsOf, memory });
    const timeouts = { timeoutMs: 300, joinTimeoutMs: 1000, replacementMs: 1000 };
    this.supervisor = new Supervisor({ restarts: Infinity, timeouts, ...options }, this.main);
    this.size = options.ranks;
  }

  start() {
    return this.until(this.supervisor.start(() => Promise.resolve(this.startRanks())));
  }

  /** Delivers messages to a thread in order, each after a random time. As from a pipe, those that have arrived come together. */
  channel(to, receive) {
    let lastAt = 0;
    const inFlight = [];
    const deliver = () => {
      while (inFlight[0]?.at <= this.time) receive(inFlight.shift().clone);
    };
    return (message, transfer) => {
      const clone = structuredClone(message, { transfer });
      lastAt = Math.max(lastAt + 1e-6, this.time + this.random() * LONGEST_LATENCY_MS);
      inFlight.push({ at: lastAt, clone });
      to.after(lastAt - this.time, deliver);
    };
  }

  startRanks() {
    for (let rank = 0; rank < this.size; rank++) this.startRank(rank);
    return {
      memory: this.memory,
      send: (rank, message, transfer) => {
        if (message.type === 'call') this.sent.push(message.id);
        this.ranks[rank].post(message, transfer);
      },
      regroup: () => this.ranks.map(() => ({})),
      kill: (rank) => this.kill(rank),
      stop: () => this.ranks.forEach((_, rank) => this.kill(rank)),
      ended: new Promise((resolve) => (this.allEnded = resolve)),
    };
  }

  startRank(rank) {
    const thread = new Thread(this);
    thread.blockedUntil = this.time + this.loadMs(rank);
    const send = this.channel(this.main, (message) => this.supervisor.message(rank, message));
    const methods = new Methods(this.methodsOf(thread, rank));
    const communicators = {
      forOne: (run) => run,
      forAll: (run, { record }, start) => thread.defer(() => start({ record, comm: run, leave: () => 0, abort() {} })),
    };
    let runner;
    thread.post = this.channel(thread, (message) => {
      if (message.type === 'close') this.kill(rank);
      else if (message.type === 'join') {
        const { generation, terms } = message;
        runner ??= new Runner({ send }, methods, communicators, terms, thread);
        send({ type: 'joining', generation });
        send({ type: 'joined', generation, names: methods.names, streams: [] });
      } else if (message.type !== 'retire') runner.receive(message);
    });
    this.ranks[rank] = thread;
  }

  /** The pool hears of it after the rank's last message. */
  kill(rank) {
    const thread = this.ranks[rank];
    if (!thread.isAlive) return;
    thread.isAlive = false;
    this.main.after(2 * LONGEST_LATENCY_MS, () => {
      const error = new TuttiError('ERR_PEER_LOST', `rank ${rank} was killed.`);
      if (this.supervisor.ended(rank, error)) this.startRank(rank);
      else if (this.ranks.every(({ isAlive }) => !isAlive)) this.allEnded();
    });
  }

  /** Runs events until the promise settles. It throws if that would never happen. */
  async until(promise) {
    let isSettled = false;
    const settled = promise.finally(() => (isSettled = true));
    settled.catch(() => undefined);
    for (const deadline = this.time + 60_000; ;) {
      for (let round = 0; round < 8; round++) await undefined;
      if (isSettled) return settled;
      const thread = this.threads.reduce((first, other) => (other.nextAt < first.nextAt ? other : first));
      if (thread.nextAt > deadline) throw new Error(`The pool hangs at ${this.time} ms.`);
      if (thread.nextAt > this.time) this.onTimePassing(thread.nextAt - this.time);
      this.time = Math.max(this.time, thread.nextAt) + EVENT_MS;
      (thread.microtasks.shift() ?? thread.events.shift().callback)();
    }
  }
}
