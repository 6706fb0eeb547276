/** A program may overrun its share by this much before it is taken to hang, unless the whole run's time ends sooner. */
const GRACE_MS = 45_000;

/** The time that the run, or a part of it, may take. All moments are values of `Date.now`. */
export class Budget {
  #start = Date.now();
  #run;

  /** The end of a run's time is kept free, so that its last program gets some grace too. */
  static ofRun(ms) {
    const [now, usableMs] = [Date.now(), ms - Math.min(GRACE_MS, 0.15 * ms)];
    return new Budget(usableMs, { lastStart: now + usableMs, end: now + ms });
  }

  constructor(ms, run) {
    /** Work that can stop between its steps does so at this moment. */
    this.deadline = this.#start + ms;
    this.#run = run;
  }

  get spentMs() {
    return Date.now() - this.#start;
  }

  /** How long a program that starts now may run before it is killed. */
  get limitMs() {
    const now = Date.now();
    return Math.max(1, Math.min(Math.max(this.deadline, now) + GRACE_MS, this.#run.end) - now);
  }

  /** Whether it is too late in the run to start anything. */
  get isSpent() {
    return Date.now() > this.#run.lastStart;
  }

  /** A budget of this fraction of what is left. */
  share(fraction) {
    return new Budget(fraction * Math.max(0, this.deadline - Date.now()), this.#run);
  }
}
