/** What Linux says of the processes on this host. It needs no event loop, so it serves `waitSync` too. */
import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { machine, type CpuQuota } from '@tutti/core/internal';

export interface ProcessIdentity {
  /** The same for processes that can share memory, and for those that can see each other's ids. */
  readonly host: string;
  readonly pidSpace: string;
  readonly pid: number;
  /** With its id, this tells it from a later process. */
  readonly startedAt: string | undefined;
  /** The cores that it may run on, as a hexadecimal mask. */
  readonly cores: string;
  readonly quota: CpuQuota | undefined;
}

function attempt(read: () => string): string | undefined {
  try {
    return read().trim();
  } catch {
    return undefined;
  }
}

const textOf = (path: string): string | undefined => attempt(() => readFileSync(path, 'utf8'));

/** The fields after the program's name, which may hold anything: the state is first, and the start 19 later. */
const statOf = (pid: number): string[] | undefined => textOf(`/proc/${pid}/stat`)?.split(') ').at(-1)!.split(' ');

export function ownIdentity(): ProcessIdentity {
  const boot = textOf('/proc/sys/kernel/random/boot_id') ?? hostname();
  const [ipc, pids] = ['ipc', 'pid'].map((space) => attempt(() => readlinkSync(`/proc/self/ns/${space}`)));
  const cores = /^Cpus_allowed:\s*(\S+)/m.exec(textOf('/proc/self/status') ?? '')?.[1].replaceAll(',', '') ?? '1';
  // In a new pid namespace with the old /proc, the ids there are another namespace's.
  const isOwnProc = attempt(() => readlinkSync('/proc/self')) === String(process.pid);
  return {
    host: `${boot} ${ipc}`,
    pidSpace: `${boot} ${pids}`,
    pid: process.pid,
    startedAt: isOwnProc ? statOf(process.pid)?.[19] : undefined,
    cores,
    quota: machine.cpuQuota(),
  };
}

export function stateOf(other: ProcessIdentity, own: ProcessIdentity): 'running' | 'stopped' | 'exited' | 'unknown' {
  if (other.pidSpace !== own.pidSpace || other.startedAt === undefined || own.startedAt === undefined) return 'unknown';
  const stat = statOf(other.pid);
  if (stat === undefined) return isGone(other.pid) ? 'exited' : 'unknown';
  if (stat[19] !== other.startedAt || /^[ZX]/.test(stat[0])) return 'exited';
  return /^[Tt]/.test(stat[0]) ? 'stopped' : 'running';
}

/** /proc may also be unreadable for want of descriptors or rights. */
function isGone(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
}

/** A launcher may give each rank one core, or a quota of its own, so what counts is how many they have between them. */
export function coresOf(identities: readonly ProcessIdentity[]): number {
  const mask = identities.reduce((all, { cores }) => all | BigInt(`0x${cores}`), 0n);
  const quotas = new Map(identities.map(({ quota }) => [quota?.group, quota?.cores ?? Infinity]));
  const allowed = [...quotas.values()].reduce((sum, cores) => sum + cores);
  return Math.min(mask.toString(2).replaceAll('0', '').length, allowed);
}
