export { checkpointAt, type CheckpointAtOptions } from './checkpoint-at.js';
export { perRank, sharded, type PerRank, type Sharded } from './fields.js';
export { loadCheckpoint, type LoadOptions } from './load.js';
export type { DiskOptions } from './options.js';
export { saveCheckpoint, type SaveOptions } from './save.js';
