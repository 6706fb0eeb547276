import { FEW, otherWorlds, suiteTests } from './suite.js';

suiteTests([['every kernel', 'threads', 3, '^GPU: (?!long data)', {}, 'NCCL'], ...otherWorlds(FEW)]);
