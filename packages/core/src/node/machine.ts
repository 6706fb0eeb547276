import { availableParallelism, homedir } from 'node:os';
import type { Machine } from '../backend/machine.js';
import { findCpuQuota } from './cpu-quota.js';
import { memoryLimit } from './memory-limit.js';
import { ownIdentity, stateOf } from './processes.js';
import { findGiveWay } from './wasi.js';

export const machine: Machine = {
  cores: () => Math.max(1, Math.floor(Math.min(availableParallelism(), findCpuQuota()?.cores ?? Infinity))),
  identity: ownIdentity,
  homeFolder: homedir,
  stateOf,
  memoryLimit,
  mayStartThreads: () => (process as Partial<NodeJS.Process>).permission?.has('worker') ?? true,
  findGiveWay,
};
