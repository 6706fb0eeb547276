// The two-level collectives against the reference, on ranks that share hosts.
import { customOp, init } from '@tutti/core';
import {
  DTYPES,
  equal,
  exercise,
  exerciseOn,
  hash,
  NARROW,
  opsOf,
  passiveDevice,
  prepare,
  throws,
} from '@tutti/conformance/internal';
import { checkTransport } from './transport.js';

const algorithm = 'two-level';
const world = checkTransport(await init());
let calls = 0;
const pick = (list, salt) => list[hash(calls, salt) % list.length];

async function vary(comm, spec) {
  const varied = {
    buffers: pick(['plain', 'alloc', 'mixed'], 0),
    place: pick(['in', 'out'], 1),
    root: hash(calls, 2) % comm.size,
    uneven: pick([false, true], 3),
  };
  calls++;
  await exercise(comm, { algorithm, ...varied, ...spec });
}

for (const dtype of DTYPES) {
  for (const op of [...opsOf(dtype), 'preMulSum']) {
    const collectives = NARROW.includes(dtype)
      ? ['allReduce', 'reduce', 'reduceScatter']
      : [pick(['allReduce', 'reduce', 'reduceScatter'], 4)];
    for (const collective of collectives)
      await vary(world, { collective, dtype, op, count: 1 + (hash(calls, 5) % 200) });
  }
}
// Without rank 0 and in reverse, the hosts are others.
const part = await world.split({ color: Math.min(world.rank, 1), key: -world.rank });
for (const comm of world.rank === 0 ? [world] : [world, part]) {
  for (const collective of ['allReduce', 'reduce', 'broadcast', 'allGather', 'reduceScatter']) {
    const long = /Gather|Scatter/.test(collective) ? 600_001 : 2_500_003;
    for (const count of [0, 1, 777]) await vary(comm, { collective, count });
    await vary(comm, { collective, count: long, dtype: comm === world ? 'bf16' : 'f32' });
  }
  await comm.barrier({ algorithm });
}
await part.close();

const sides = world.rank % 2 === 0 ? ['data', 'out'] : [];
await exerciseOn(world, passiveDevice(), { collective: 'allReduce', count: 777, algorithm, sides });

const digits = customOp((left, right) => left.forEach((value, i) => (left[i] = 10 * value + right[i])), {
  name: 'digits',
});
const joined = await world.allReduce(new Float64Array(9).fill(world.rank + 1), { op: digits, algorithm });
equal([...joined], Array(9).fill(Number('123456789'.slice(0, world.size))));

if (world.capabilities.blocking) {
  const { start, check } = prepare(world, { collective: 'allReduce', count: 300_000, algorithm });
  check(start().waitSync());
}

const explain = (comm) => comm.explain('allReduce', { dtype: 'f32', count: 2 ** 22 }).algorithm;
const dealt = await world.split({ color: 0, key: world.rank === 1 ? world.size : world.rank });
throws(() => dealt.allReduce(new Float32Array(9), { algorithm }), 'ERR_INVALID_ARGUMENT', /each host's ranks adjacent/);
const { blocking } = world.capabilities;
console.log(JSON.stringify({ ranMany: calls > 150, blocking, chosen: [explain(world), explain(dealt)] }));
await Promise.all([dealt.close(), world.close()]);
