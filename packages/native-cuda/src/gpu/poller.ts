/** Neither an event nor NCCL's state can wake a thread, so this polls both, from the event loop or from `waitSync`. */

/** For this long after anything has moved it polls at every turn of the event loop, and then by a timer. */
const EAGER_MS = 20;
const TIMER_MS = 1;

export interface Polled {
  /** Returns whether anything moved. It must not throw. */
  poll(): boolean;
}

class Poller {
  /**
   * What is being polled, each with whether someone waits for it. The rest is polled by the timer, and keeps no process
   * alive.
   */
  private readonly watched = new Map<Polled, boolean>();
  private urgent = 0;
  private movedAt = 0;
  private polling = false;
  private immediate = false;
  private timer: NodeJS.Timeout | undefined;

  get isUrgent(): boolean {
    return this.urgent > 0;
  }

  watch(polled: Polled, urgent = true): void {
    this.urgent += Number(urgent) - Number(this.watched.get(polled) ?? false);
    this.watched.set(polled, urgent);
    this.movedAt = performance.now();
    this.schedule();
  }

  unwatch(polled: Polled): void {
    if (this.watched.get(polled)) this.urgent--;
    this.watched.delete(polled);
  }

  poll(): boolean {
    if (this.watched.size === 0 || this.polling) return false;
    this.polling = true;
    let moved = false;
    try {
      for (const polled of [...this.watched.keys()]) if (polled.poll()) moved = true;
    } finally {
      this.polling = false;
    }
    if (moved) this.movedAt = performance.now();
    return moved;
  }

  private schedule(): void {
    if (this.immediate || this.watched.size === 0) return;
    clearTimeout(this.timer);
    this.immediate = this.isUrgent && performance.now() < this.movedAt + EAGER_MS;
    if (this.immediate) return void setImmediate(this.turn);
    this.timer = setTimeout(this.turn, TIMER_MS);
    if (!this.isUrgent) this.timer.unref();
  }

  private readonly turn = (): void => {
    this.immediate = false;
    try {
      this.poll();
    } finally {
      this.schedule();
    }
  };
}

export const poller = new Poller();
