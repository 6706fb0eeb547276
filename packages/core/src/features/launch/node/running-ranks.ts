/** Counts a job's ranks that are running, among which may be replacements. */
export class RunningRanks {
  /** Resolves once none is left. */
  readonly ended: Promise<void>;
  private count = 0;
  private settle!: (outcome?: Promise<void>) => void;

  constructor() {
    this.ended = new Promise((resolve) => {
      this.settle = resolve;
    });
  }

  add(ending: Promise<void>): void {
    this.count++;
    const onEnded = (): void => {
      this.count--;
      if (this.count === 0) this.settle();
    };
    // An error in the launcher's own handling of a rank rejects `ended` at once.
    ending.then(onEnded, () => this.settle(ending));
  }

  /** As `ended`, but only after `close`, which is told whether that has rejected. */
  endedAfter(close: (hasFailed: boolean) => Promise<void>): Promise<void> {
    return this.ended.then(
      () => close(false),
      () => close(true).then(() => this.ended),
    );
  }
}
