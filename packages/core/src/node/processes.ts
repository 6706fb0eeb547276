/** What the system says of the processes on this host. It needs no event loop, so it serves `waitSync` too. */
import { readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import type { ProcessIdentity, ProcessState } from '../backend/machine.js';
import { findCpuQuota } from './cpu-quota.js';
import { systemFile } from './system-files.js';

function systemLink(path: string): string {
  try {
    return readlinkSync(path);
  } catch {
    return '';
  }
}

const bootId = (): string => systemFile('/proc/sys/kernel/random/boot_id').trim() || hostname();

/** Equal for processes that share a loopback interface, which containers and namespaces with one host name may not. */
export const hostIdentity = (): string => `${bootId()} ${systemLink('/proc/self/ns/net')}`;

/**
 * The fields of a process's `stat` after the program's name, which may hold anything. Field 0 is the state, and field
 * 19 the start time.
 */
const statOf = (pid: number): string[] => systemFile(`/proc/${pid}/stat`).split(') ').at(-1)!.split(' ');

export function ownIdentity(): ProcessIdentity {
  // In a new pid namespace with the old /proc, the ids there are another namespace's.
  const isOwnProc = systemLink('/proc/self') === String(process.pid);
  return {
    host: hostIdentity(),
    pidSpace: `${bootId()} ${systemLink('/proc/self/ns/pid')}`,
    pid: process.pid,
    startedAt: isOwnProc ? statOf(process.pid).at(19) : undefined,
    cores: /^Cpus_allowed:\s*(\S+)/m.exec(systemFile('/proc/self/status'))?.[1].replaceAll(',', ''),
    quota: findCpuQuota(),
  };
}

/** Linux numbers threads as it does processes, so there `stateOf` can tell of this very thread. */
export function threadIdentity(own: ProcessIdentity): ProcessIdentity {
  const pid = Number(/\/task\/(\d+)$/.exec(systemLink('/proc/thread-self'))?.[1]);
  return own.startedAt === undefined || Number.isNaN(pid) ? own : { ...own, pid, startedAt: statOf(pid).at(19) };
}

/**
 * Asks the kernel whether no process has this id. That works even where /proc is unreadable for want of descriptors or
 * rights.
 */
function isGone(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
}

export function stateOf(other: ProcessIdentity, own: ProcessIdentity): ProcessState {
  if (other.pidSpace !== own.pidSpace) return 'unknown';
  // Other systems say only whether some process has the id, which may by now be a later one.
  if (process.platform !== 'linux') return isGone(other.pid) ? 'exited' : 'unknown';
  if (other.startedAt === undefined || own.startedAt === undefined) return 'unknown';
  const stat = statOf(other.pid);
  if (stat.length < 20) return isGone(other.pid) ? 'exited' : 'unknown';
  if (stat[19] !== other.startedAt || /^[ZX]/.test(stat[0])) return 'exited';
  return /^[Tt]/.test(stat[0]) ? 'stopped' : 'running';
}
