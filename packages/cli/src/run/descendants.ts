/**
 * Ends the children of ranks that are threads. Those are this process's own children, and have no process group to
 * kill.
 */
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';

/** Each process's id, parent and group. A slim container has /proc and no ps, and macOS the reverse. */
function listProcesses(): number[][] {
  if (process.platform !== 'linux') {
    const { stdout } = spawnSync('ps', ['-A', '-o', 'pid=', '-o', 'ppid=', '-o', 'pgid='], { encoding: 'utf8' });
    return (stdout ?? '').split('\n').map((line) => line.trim().split(/\s+/).map(Number));
  }
  return readdirSync('/proc').flatMap((name) => {
    try {
      return [
        /^(\d+) \(.*\) \S (\d+) (\d+)/s
          .exec(readFileSync(`/proc/${Number(name)}/stat`, 'latin1'))!
          .slice(1)
          .map(Number),
      ];
    } catch {
      return [];
    }
  });
}

/** Kills all that this process has started, except what has detached itself. Windows does that by itself. */
export function killDescendants(): void {
  if (process.platform === 'win32') return;
  const all = listProcesses();
  const ownGroup = all.find(([pid]) => pid === process.pid)?.[2];
  const family = new Set([process.pid]);
  for (const member of family)
    for (const [pid, parent, group] of all) if (parent === member && group === ownGroup) family.add(pid);
  family.delete(process.pid);
  for (const pid of family) {
    try {
      process.kill(pid, 'SIGKILL');
    } catch {
      // It has ended since.
    }
  }
}
