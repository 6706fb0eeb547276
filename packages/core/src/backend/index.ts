/** `@tutti/core/backend`: what a backend implements, and the parts of core that it may use. */
export { COMPARED_WORDS, DESCRIPTOR_WORDS, MAX_DETAIL_BYTES } from './engine.js';
export type { Collective, CollectiveName, Engine, EngineCall, Outcome, Plan, Statement } from './engine.js';
export type * from './device-link.js';
export type { Group, Member } from './group.js';
export { MAX_NOTE_BYTES } from './link.js';
export type {
  Backend,
  Departure,
  Done,
  EngineMaker,
  FoldSpec,
  HostMemory,
  Link,
  LinkEvents,
  Progress,
  Route,
} from './link.js';
export type { Acceptor, Address, Ending, Inbound, Network, Outbound, Sink } from './network.js';
export type { Exposure, RemoteMemory, RemoteOp, WindowMaker } from './windows.js';
export type { KernelOp } from '../data/ops/reduction.js';
export { copyBytes } from './copy-bytes.js';
