/** The processes of this host. */
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';

/** Each process's id, parent and group. A slim container has /proc and no ps, and macOS the reverse. */
export function listProcesses(): number[][] {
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

/** A process and all that descend from it among `processes`. */
export function familyOf(ancestor: number, processes: readonly number[][]): Set<number> {
  const family = new Set([ancestor]);
  for (const member of family) for (const [pid, parent] of processes) if (parent === member) family.add(pid);
  return family;
}
