// One job under `elastic`, for Node and for pages. Every rank checks the bits of each sum against a plain loop.
import { elastic } from '@tutti/core';

/** A step fits in the buffer of a WebSocket, so a page that is being frozen never has to wait before it can hang up. */
const LENGTH = 16_000;
const valueOf = (step, rank, i) => Math.fround((((i * 7919 + step * 31 + rank * 104_729) % 2003) - 1001) / (3 + rank));

export const describeError = ({ code, message }) => ({ code, message });

/** Resolves to the last state. `afterCommit` resolves to whether to stop, and is told how many steps this world has taken. */
export async function takeSteps(options, afterCommit = () => false) {
  let state = { step: 0, total: 0 };
  await elastic({ save: () => state, restore: (saved) => (state = saved), ...options }, async (comm, commit) => {
    const data = new Float32Array(LENGTH);
    for (let steps = 1; ; steps++) {
      await comm.allReduce(
        data.map((_, i) => valueOf(state.step, comm.rank, i)),
        { out: data },
      );
      for (let i = 0; i < LENGTH; i++) {
        let sum = 0;
        for (let rank = 0; rank < comm.size; rank++) sum = Math.fround(sum + valueOf(state.step, rank, i));
        if (sum !== data[i]) throw new Error(`Element ${i} of step ${state.step} is ${data[i]}, and not ${sum}.`);
      }
      state = { step: state.step + 1, total: state.total + data[1] };
      await commit();
      if (await comm.allReduce(Number(await afterCommit(comm, steps)))) return;
    }
  });
  return state;
}
