import { expect, test } from 'vitest';
import { findCpuQuota } from '../dist/node/cpu-quota.js';

const quotaOf = (groups, files) =>
  findCpuQuota((path) => (path === '/proc/self/cgroup' ? groups : (files[path.replace('/sys/fs/cgroup/', '')] ?? '')));

test.each([
  ['a container', '0::/\n', { 'cpu.max': '100000 100000\n' }, { group: '/', cores: 1 }],
  ['no quota', '0::/a\n', { 'a/cpu.max': 'max 100000\n' }, undefined],
  ['no control groups', '', {}, undefined],
  [
    'a tighter parent',
    '0::/pod/c\n',
    { 'pod/cpu.max': '50000 100000\n', 'pod/c/cpu.max': '400000 100000\n' },
    { group: '/pod', cores: 0.5 },
  ],
  [
    'version 1, mounted at the container',
    '5:cpuset:/x\n4:cpu,cpuacct:/docker/1\n',
    { 'cpu/cpu.cfs_quota_us': '200000\n', 'cpu/cpu.cfs_period_us': '100000\n' },
    { group: '/', cores: 2 },
  ],
  [
    'version 1 with no quota',
    '4:cpu:/\n',
    { 'cpu/cpu.cfs_quota_us': '-1\n', 'cpu/cpu.cfs_period_us': '100000\n' },
    undefined,
  ],
])('the quota is found under %s', (_, groups, files, quota) => expect(quotaOf(groups, files)).toEqual(quota));
