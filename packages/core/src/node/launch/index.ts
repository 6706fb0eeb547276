/** `@tutti/core/launcher`: how the `tutti` command starts ranks. It follows that command, and is no stable API. */
export { MAX_RANKS } from '../../limits.js';
export { isUsersFrame } from '../../runtime/call-site.js';
export { defaultMode } from '../../start/launch.js';
export { backendsOf } from '../../start/settings.js';
export { nameRanks } from '../../wording.js';
export type { News } from '../../start/growth/site.js';
export { parseRendezvousList } from '../rendezvous/address.js';
export { startJob } from './job.js';
export type { Exit, Job, JobSpec } from './job.js';
export { restartForHeap } from './restart.js';
export { Output } from './output.js';
