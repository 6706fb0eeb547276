import { FEW, LONG, MANY, otherWorlds, SHARED, suiteTests } from './suite.js';

suiteTests([
  ['host memory and long data', 'threads', 3, '^(?!GPU: )|^GPU: long data', {}, 'NCCL'],
  ['long data on a shared GPU', 'threads', 3, `^GPU: (${LONG})`, { DOUBLE_GPUS: 1 }, SHARED],
  ['a whole host', 'processes', 8, FEW, {}, 'NCCL'],
  ...otherWorlds(`^GPU: (${MANY})`),
]);
