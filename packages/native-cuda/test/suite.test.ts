import { IPC, SHARED, SHORT, STAGED, suiteTests } from './suite.js';

suiteTests([
  ['every kernel', 'threads', 3, '^GPU: (?!long data)', {}, 'NCCL'],
  ['processes', 'processes', 2, SHORT, {}, 'NCCL'],
  ['NCCL 2.27 on sm_75', 'initAll', 4, SHORT, { DOUBLE_NCCL_VERSION: 22703, DOUBLE_CAPABILITY: 75 }, 'NCCL'],
  ['a world of one', 'initAll', 1, SHORT, {}, SHARED],
  ['ranks that share a GPU', 'threads', 3, SHORT, { DOUBLE_GPUS: 1 }, SHARED],
  ['ranks that share a GPU', 'processes', 2, SHORT, IPC, `${SHARED}, by CUDA IPC`],
  ['two GPUs for three ranks', 'threads', 3, SHORT, { DOUBLE_GPUS: 2 }, STAGED],
]);
