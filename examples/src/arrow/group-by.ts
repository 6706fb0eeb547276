/**
 * SELECT customer, COUNT(*), SUM(cents) FROM orders GROUP BY customer, where each rank has some of the orders.
 * A rank adds up its own rows first, so only one row for each group is shuffled.
 */
import type { Communicator } from '@tutti/core';
import { Float64, Table, Utf8, vectorFromArray } from 'apache-arrow';
import { Dictionary, isValid, ownersOf } from './keys.js';
import type { Orders } from './tables.js';

export type Totals = Table<{ customer: Utf8; count: Float64; cents: Float64 }>;

/** `priced` counts the amounts that are not null, as SQL's sum of none is null. */
type Sums = Record<'count' | 'priced' | 'cents', Float64Array>;

function addUp(orders: Orders): Sums & { customer: (string | null)[] } {
  const dictionary = new Dictionary();
  const [count, priced, cents]: number[][] = [[], [], []];
  for (const batch of orders.batches) {
    const groups = dictionary.encode(batch.getChild('customer')!.data[0]);
    const [amounts] = batch.getChild('cents')!.data;
    for (const sums of [count, priced, cents]) while (sums.length < dictionary.keys.length) sums.push(0);
    for (let row = 0; row < groups.length; row++) {
      count[groups[row]]++;
      if (!isValid(amounts, row)) continue;
      priced[groups[row]]++;
      cents[groups[row]] += amounts.values[row];
    }
  }
  // The dictionary has null even where no row does.
  const first = count[0] > 0 ? 0 : 1;
  const column = (sums: number[]): Float64Array => new Float64Array(sums).subarray(first);
  return { customer: dictionary.keys.slice(first), count: column(count), priced: column(priced), cents: column(cents) };
}

/** Gives the groups that this rank owns. */
export async function groupBy(comm: Communicator, orders: Orders): Promise<Totals> {
  const own = addUp(orders);
  const parts = await comm.shuffle(own, ownersOf(own.customer, comm.size));

  const groups = new Map<string | null, { count: number; cents: number | null }>();
  parts.customer.forEach((customer, row) => {
    const group = groups.get(customer) ?? { count: 0, cents: null };
    group.count += parts.count[row];
    if (parts.priced[row] > 0) group.cents = (group.cents ?? 0) + parts.cents[row];
    groups.set(customer, group);
  });
  const totals = [...groups.values()];
  return new Table({
    customer: vectorFromArray([...groups.keys()], new Utf8()),
    count: vectorFromArray(
      totals.map(({ count }) => count),
      new Float64(),
    ),
    cents: vectorFromArray(
      totals.map(({ cents }) => cents),
      new Float64(),
    ),
  });
}
