/** One rank of the examples' Arrow group-by, which rank 0 alone and all ranks do in turns. The arguments are rows and rounds. */
import { init, type Communicator } from '@tutti/core';
import { timePass } from './indices.js';

interface Totals {
  toArray(): { customer: string | null; count: number; cents: number | null }[];
}
const example = <T>(name: string): Promise<T> =>
  import(new URL(`../../../examples/dist/arrow/${name}.js`, import.meta.url).href) as Promise<T>;
const { ordersOf } = await example<{ ordersOf: (rows: number, rank: number, size: number) => object }>('tables');
const { groupBy } = await example<{ groupBy: (comm: Communicator, orders: object) => Promise<Totals> }>('group-by');

const comm = await init();
const [rows, rounds] = process.argv.slice(2).map(Number);
const alone = await comm.split({ color: comm.rank });
const share = ordersOf(rows, comm.rank, comm.size);
const whole = ordersOf(comm.rank === 0 ? rows : 0, 0, 1);

const times: [number, number][] = [];
const totals: Totals[] = [];
for (let round = 0; round < rounds + 2; round++) {
  const one = await timePass(comm, async () => {
    totals[0] = await groupBy(alone, whole);
  });
  const all = await timePass(comm, async () => {
    totals[1] = await groupBy(comm, share);
  });
  times.push([one, all]);
}
const lines = totals.map((table) =>
  table.toArray().map(({ customer, count, cents }) => JSON.stringify([customer, count, cents])),
);
const together = (await comm.allGatherObject(lines[1])).flat();
if (comm.rank === 0) {
  if (together.sort().join() !== lines[0].sort().join())
    throw new Error('the ranks got other groups than one did alone.');
  // The first two rounds warm up.
  console.log(JSON.stringify({ times: times.slice(2) }));
}
await Promise.all([alone.close(), comm.close()]);
