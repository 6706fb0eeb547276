/**
 * A group-by and a hash join over Apache Arrow tables whose rows are spread over the ranks.
 * tutti run -n 4 examples/dist/arrow/main.js
 */
import { init } from '@tutti/core';
import { groupBy } from './group-by.js';
import { hashJoin } from './hash-join.js';
import { customersOf, ordersOf } from './tables.js';

const ORDERS = 200_000;
const comm = await init();
const orders = ordersOf(ORDERS, comm.rank, comm.size);

const totals = await groupBy(comm, orders);
const spent = totals.getChild('cents')!;
const own = [...totals.getChild('customer')!].map((customer, row) => ({ customer, cents: spent.get(row) ?? 0 }));
const larger = <T extends { cents: number }>(a: T, b: T): T => (b.cents > a.cents ? b : a);
const top = await comm.allReduceObject(own.reduce(larger, { customer: null, cents: 0 }), larger);
const groups = await comm.allReduce(totals.numRows);

const joined = await hashJoin(comm, orders, customersOf(comm.rank, comm.size));
const matches = await comm.allReduce(joined.numRows);

if (comm.rank === 0) {
  console.log(`${ORDERS} orders make ${groups} groups, and '${top.customer}' spent most: ${top.cents} cents`);
  console.log(`joined with the customers, they make ${matches} rows`);
}
await comm.close();
