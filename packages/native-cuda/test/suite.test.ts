import { FEW, otherWorlds, SHARED, SHORT, suiteTests } from './suite.js';

suiteTests([
  ['every kernel', 'threads', 3, '^GPU: (?!long data)', {}, 'NCCL'],
  ['ranks that share a GPU', 'threads', 3, SHORT, { DOUBLE_GPUS: 1 }, SHARED],
  ...otherWorlds(FEW),
]);
