/** A container's CPU quota, from either version of Linux's control groups. Node 20 counts the host's cores regardless. */
import { posix } from 'node:path';
import type { CpuQuota } from '../backend/machine.js';
import { systemFile } from './system-files.js';

const ROOT = '/sys/fs/cgroup';

/** A control group's quota in cores, which is NaN or negative where the group has none. */
function coresIn(folder: string, isUnified: boolean, read: typeof systemFile): number {
  const [quota, period] = isUnified
    ? read(`${folder}/cpu.max`).split(' ')
    : [read(`${folder}/cpu.cfs_quota_us`), read(`${folder}/cpu.cfs_period_us`)];
  return Number(quota) / Number(period);
}

/** The tightest quota of this process's group and those above it. A container sees its own group as the root. */
export function findCpuQuota(read = systemFile): CpuQuota | undefined {
  let tightest: CpuQuota | undefined;
  for (const [, controllers, path] of read('/proc/self/cgroup').matchAll(/^\d+:([^:]*):(\/.*)$/gm)) {
    const isUnified = controllers === '';
    if (!isUnified && !controllers.split(',').includes('cpu')) continue;
    for (let group = path, isLast = false; !isLast; group = posix.dirname(group)) {
      const cores = coresIn(posix.join(ROOT, isUnified ? '' : 'cpu', group, '.'), isUnified, read);
      if (cores > 0 && cores <= (tightest?.cores ?? Infinity)) tightest = { group, cores };
      isLast = group === '/';
    }
  }
  return tightest;
}
