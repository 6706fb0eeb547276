/** How regularly each rank of a `shrink` has been heard from. Time that this rank itself spent stalled counts against nobody. */

export class Silences {
  private readonly heardAt: Float64Array;
  private readonly longestSilence: Float64Array;
  /** This rank expects to run again by then. */
  private dueAt: number;

  constructor(size: number, now: number) {
    this.heardAt = new Float64Array(size).fill(now);
    this.longestSilence = new Float64Array(size);
    this.dueAt = now;
  }

  /** Called whenever this rank runs, before anything else here. */
  wake(now: number): void {
    if (now <= this.dueAt) return;
    for (let rank = 0; rank < this.heardAt.length; rank++) this.heardAt[rank] += now - this.dueAt;
    this.dueAt = now;
  }

  sleepUntil(dueAt: number): void {
    this.dueAt = dueAt;
  }

  hear(rank: number, now: number): void {
    this.longestSilence[rank] = this.worstSilence(rank, now);
    this.heardAt[rank] = now;
  }

  lastHeard(rank: number): number {
    return this.heardAt[rank];
  }

  worstSilence(rank: number, now: number): number {
    return Math.max(this.longestSilence[rank], now - this.heardAt[rank]);
  }
}
