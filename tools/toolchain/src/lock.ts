import { closeSync, mkdirSync, openSync } from 'node:fs';
import { dirname } from 'node:path';
import { waitForLockSync } from 'fs-native-extensions';

/**
 * Runs `work` while no other process or thread does under the same path. The lock is the operating system's, which frees it
 * when its holder dies. The file is never removed, since a waiter may have it open and would then lock a different file.
 */
export function withLock<T>(path: string, work: () => T): T {
  mkdirSync(dirname(path), { recursive: true });
  const file = openSync(path, 'a');
  try {
    waitForLockSync(file);
    return work();
  } finally {
    closeSync(file);
  }
}
