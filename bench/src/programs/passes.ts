/** What the programs on grids share: their arguments, their first values, and timing their passes. */
import type { Communicator } from '@tutti/core';

/** A program's arguments are its kind, and then these. */
export const [SIDE, STEPS, PASSES] = process.argv.slice(3).map(Number);

export function fill(cells: Float64Array, rank: number): void {
  for (let i = 0; i < cells.length; i++) cells[i] = (i + rank) % 11;
}

/** `pass` resolves to a part of the checksum, to which the final `cells` are added. */
export async function timePasses(comm: Communicator, cells: Float64Array, pass: () => Promise<number>): Promise<void> {
  const ms = new Float64Array(PASSES);
  let checksum = 0;
  for (let i = 0; i < PASSES; i++) {
    await comm.barrier();
    const start = performance.now();
    checksum += await pass();
    ms[i] = performance.now() - start;
  }
  for (let i = 0; i < cells.length; i++) checksum += cells[i] * (i % 7);
  await comm.allReduce(ms, { op: 'max' });
  const result = await comm.allReduce(checksum);
  if (comm.rank === 0) console.log(JSON.stringify({ result, ms: [...ms] }));
  await comm.close();
}
