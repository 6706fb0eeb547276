// Version 1.6 has types of its own, but it crashes Node 20 as it loads, so 1.5 is pinned.
declare module 'fs-native-extensions' {
  /** Blocks until this descriptor holds an exclusive lock on its file. Closing the descriptor frees the lock. */
  export function waitForLockSync(descriptor: number): void;
}
