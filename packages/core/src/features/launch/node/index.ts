/** `@tutti/core/launcher`: how the `tutti` command starts ranks. It follows that command, and is no stable API. */
export { MAX_RANKS } from '../../../limits.js';
export { isUsersFrame } from '../../../runtime/call-site.js';
export { ALGORITHM_NAMES } from '../../../schedules/algorithms/index.js';
export { defaultMode } from '../launch.js';
export { backendsOf, joinOf, MODE, NETWORK } from '../../../membership/settings.js';
export { byteSize, choice, integer, LIMIT, SECONDS, type Kind } from '../../../values.js';
export { expandHome, variable } from '../../../variables.js';
export { nameRanks } from '../../../wording.js';
export type { News } from '../../../membership/news.js';
export { parseRendezvousList } from '../../../transport/node/address.js';
export { isRankInherited } from '../../../membership/node/taken-rank.js';
export { startJob } from './job.js';
export type { Exit, Job, JobSpec } from './job.js';
export { restartForHeap } from './restart.js';
export { Output } from './output.js';
export { survey, sizeOf, type Reports } from '../../../status/node/survey.js';
export { sweepStatusFiles, type Report } from '../../../status/node/files.js';
export { RECENT_MS } from '../../../status/report.js';
