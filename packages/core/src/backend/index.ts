/** `@tutti/core/backend`: what a backend implements, and the parts of core that it may use. */
export type { CollectiveName } from './engine.js';
export type * from './device-link.js';
export type { Group, Member } from './group.js';
export { MAX_NOTE_BYTES } from './link.js';
export type { Backend, Departure, Done, FoldSpec, HostMemory, Link, LinkEvents, Progress, Route } from './link.js';
export type { Acceptor, Address, Ending, Inbound, Network, Outbound, Sink } from './network.js';
export type { KernelOp } from '../data/ops/reduction.js';
export { copyBytes } from './copy-bytes.js';
