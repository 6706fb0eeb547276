/** `grow` where no rank can join. A joining rank needs a launcher of its own, so the suite has none. */
import type { Communicator, Handle } from '@tutti/core';
import { equal, rejects, throws } from './expect.js';
import { illTyped, ranksOf, type Scenarios } from './scenario.js';

/** Calls `grow`, or returns undefined on a backend that cannot grow. */
function tryToGrow(comm: Communicator, options?: { ranks: number }): Handle<Communicator> | undefined {
  try {
    return comm.grow(options);
  } catch {
    throws(() => comm.grow(options), 'ERR_UNSUPPORTED', 'canGrow');
    return undefined;
  }
}

export const growing: Scenarios = {
  async 'with nobody waiting, grow is a dup, and keeps its place in the order'(comm) {
    const before = comm.allReduce(1);
    const growth = tryToGrow(comm);
    const after = comm.allReduce(comm.rank, { op: 'max' });
    equal([await before, await after], [comm.size, comm.size - 1]);
    const same = await growth;
    if (same === undefined) return;
    equal([same.rank, same.parentRanks, same.joinAddress], [comm.rank, ranksOf(comm), comm.joinAddress]);
    equal([...(await same.allGather(comm.rank))], ranksOf(comm));
    await comm.barrier();
    same.abort();
    equal(await comm.allReduce(1), comm.size);
    await same.close();
  },

  async 'grow refuses wrong arguments, a part of a split world, and ranks that wait for different numbers'(comm) {
    throws(() => comm.grow({ ranks: -1 }), 'ERR_INVALID_ARGUMENT', '`ranks` must be an integer');
    throws(() => comm.grow({ timeoutMs: illTyped('1') }), 'ERR_INVALID_ARGUMENT', '`timeoutMs`');
    if (comm.size === 1) return;
    const part = await comm.split({ color: comm.rank % 2 });
    const copy = await part.dup();
    for (const one of [part, copy]) throws(() => one.grow(), 'ERR_UNSUPPORTED', 'a part of a split world');
    await Promise.all([part.close(), copy.close(), comm.barrier()]);
    const whole = await comm.dup();
    await comm.barrier();
    const growth = tryToGrow(whole, { ranks: Math.min(comm.rank, 1) });
    if (growth !== undefined) await rejects(growth, 'ERR_MISMATCH', 'grow(ranks 0)', 'grow(ranks 1)');
    await whole.close();
  },
};
