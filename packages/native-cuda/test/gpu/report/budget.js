/** A program may overrun its share by this much before it is taken to hang, unless the whole run's time ends sooner. */
const GRACE_MS = 45_000;
/** Nothing is started in less time than this. */
const SHORTEST_MS = 3000;

/** The time that the run, or a part of it, may take. */
export class Budget {
  #start = Date.now();
  #endOfRun;

  constructor(ms, endOfRun = Date.now() + ms) {
    /** Work that can stop between its steps does so at this value of `Date.now`. */
    this.deadline = this.#start + ms;
    this.#endOfRun = endOfRun;
  }

  get spentMs() {
    return Date.now() - this.#start;
  }

  /** How long a program that starts now may run before it is killed. */
  get limitMs() {
    return Math.max(1, Math.min(Math.max(this.deadline, Date.now()) + GRACE_MS, this.#endOfRun) - Date.now());
  }

  get isSpent() {
    return this.limitMs < SHORTEST_MS;
  }

  /** A budget of this fraction of what is left. */
  share(fraction) {
    return new Budget(fraction * Math.max(0, this.deadline - Date.now()), this.#endOfRun);
  }
}
