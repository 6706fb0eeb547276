/**
 * How one thread learns that another has ended. No event says so, but the browser frees the Web Locks that it held.
 * A page that is not a secure context has no locks, and there a loss shows only as a timeout.
 */

export interface LivenessLock {
  readonly name: string;
  release(): void;
}

const locks = (): LockManager | undefined => (globalThis.navigator as Partial<Navigator> | undefined)?.locks;

/** Resolves once the lock is held, and only then may its name be passed on. Resolves to nothing without locks. */
export function holdLock(): Promise<LivenessLock | undefined> {
  const name = `tutti-${crypto.getRandomValues(new Uint32Array(4)).join('-')}`;
  return new Promise((held) => {
    const request = locks()?.request(name, () => new Promise<void>((release) => held({ name, release })));
    // A sandboxed frame has the API, and is refused.
    void (request ?? Promise.resolve()).catch(() => undefined).then(() => held(undefined));
  });
}

/** Calls back once the lock's holder has released it or ended. */
export function watchLock(name: string | undefined, freed: () => void): void {
  if (name !== undefined) void locks()?.request(name, { mode: 'shared' }, freed);
}
