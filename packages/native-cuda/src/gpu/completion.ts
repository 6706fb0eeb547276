import type { Pending } from '@tutti/core';

/** Work under way. It calls back as it settles, with no microtask, so that `waitSync` can wait for it. */
export class Completion implements Pending {
  settled = false;
  error: Error | undefined;
  private readonly listeners: (() => void)[] = [];

  /** Only the first call counts. */
  readonly settle = (error?: unknown): void => {
    if (this.settled) return;
    this.settled = true;
    this.error = error as Error | undefined;
    for (const listener of this.listeners.splice(0)) listener();
  };

  finally(listener: (error: Error | undefined) => void): void {
    if (this.settled) listener(this.error);
    else this.listeners.push(() => listener(this.error));
  }

  then(succeeded: () => void, failed: (error: unknown) => void): void {
    this.finally((error) => (error === undefined ? succeeded() : failed(error)));
  }
}
