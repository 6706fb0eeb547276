/**
 * Ends the children of ranks that are threads. Those are this process's own children, and have no process group to
 * kill.
 */
import { familyOf, listProcesses } from '../processes.js';

/** Kills all that this process has started, except what has detached itself. Windows does that by itself. */
export function killDescendants(): void {
  if (process.platform === 'win32') return;
  const all = listProcesses();
  const ownGroup = all.find(([pid]) => pid === process.pid)?.[2];
  const inOwnGroup = all.filter(([, , group]) => group === ownGroup);
  const family = familyOf(process.pid, inOwnGroup);
  family.delete(process.pid);
  for (const pid of family) {
    try {
      process.kill(pid, 'SIGKILL');
    } catch {
      // It has ended since.
    }
  }
}
