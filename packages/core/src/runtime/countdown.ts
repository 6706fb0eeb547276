/**
 * A counter that calls back when it reaches zero. A promise would need a microtask, and none runs inside `waitSync`.
 */
export class Countdown {
  private readonly listeners: (() => void)[] = [];

  constructor(private left: number) {}

  tick(): void {
    if (--this.left === 0) for (const listener of this.listeners.splice(0)) listener();
  }

  after(listener: () => void): void {
    if (this.left > 0) this.listeners.push(listener);
    else listener();
  }
}
