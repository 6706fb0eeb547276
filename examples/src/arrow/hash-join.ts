/**
 * SELECT customer, city, cents FROM orders JOIN customers ON customer = name, where each rank has some of both tables.
 * Both are shuffled by their key, so rows that match meet on one rank.
 */
import type { Communicator } from '@tutti/core';
import { Float64, Table, Utf8, vectorFromArray } from 'apache-arrow';
import { ownersOf } from './keys.js';
import type { Customers, Orders } from './tables.js';

export type Joined = Table<{ customer: Utf8; city: Utf8; cents: Float64 }>;

/** Gives the joined rows whose key this rank owns. */
export async function hashJoin(comm: Communicator, orders: Orders, customers: Customers): Promise<Joined> {
  const name = [...customers.getChild('name')!];
  const city = [...customers.getChild('city')!];
  const customer = [...orders.getChild('customer')!];
  const amounts = orders.getChild('cents')!;
  // A typed array has no null, so a second column says which numbers are there.
  const cents = amounts.toArray();
  const priced = Uint8Array.from(amounts, (amount) => Number(amount !== null));

  const right = await comm.shuffle({ name, city }, ownersOf(name, comm.size));
  const left = await comm.shuffle({ customer, cents, priced }, ownersOf(customer, comm.size));

  const rowsByName = new Map<string | null, number[]>();
  right.name.forEach((key, row) => {
    if (!rowsByName.has(key)) rowsByName.set(key, []);
    // As in SQL, null matches nothing.
    if (key !== null) rowsByName.get(key)!.push(row);
  });
  const pairs = left.customer.flatMap((key, l) => rowsByName.get(key)?.map((r) => ({ l, r })) ?? []);
  return new Table({
    customer: vectorFromArray(
      pairs.map(({ l }) => left.customer[l]),
      new Utf8(),
    ),
    city: vectorFromArray(
      pairs.map(({ r }) => right.city[r]),
      new Utf8(),
    ),
    cents: vectorFromArray(
      pairs.map(({ l }) => (left.priced[l] ? left.cents[l] : null)),
      new Float64(),
    ),
  });
}
