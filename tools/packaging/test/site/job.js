import { customOp } from '@tutti/core';

// A second copy of core would not know this op.
const add = customOp((left, right) => (left[0] += right[0]), { name: 'add' });

export default async (comm) => (await comm.allReduce(Float64Array.of(comm.rank + 1), { op: add }))[0];
