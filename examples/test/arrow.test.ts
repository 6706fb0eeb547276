import { fileURLToPath } from 'node:url';
import { initAll } from '@tutti/core';
import { Float64, Table, Utf8, vectorFromArray } from 'apache-arrow';
import { expect, test } from 'vitest';
import { tutti } from '../../tools/conformance/harness/processes.js';
import { groupBy } from '../dist/arrow/group-by.js';
import { hashJoin } from '../dist/arrow/hash-join.js';
import { customersOf, ordersOf } from '../dist/arrow/tables.js';

function rowsOf(table) {
  const columns = table.schema.fields.map(({ name }) => [...table.getChild(name)]);
  return columns[0].map((_, row) => columns.map((column) => column[row]));
}
const sorted = (rows) => rows.map((row) => JSON.stringify(row)).sort();

function groupByLoop(orders) {
  const groups = new Map();
  for (const [customer, cents] of rowsOf(orders)) {
    const [, count, sum] = groups.get(customer) ?? [customer, 0, null];
    groups.set(customer, [customer, count + 1, cents === null ? sum : (sum ?? 0) + cents]);
  }
  return [...groups.values()];
}

function joinByLoop(orders, customers) {
  const cities = new Map();
  for (const [name, city] of rowsOf(customers)) cities.set(name, [...(cities.get(name) ?? []), city]);
  return rowsOf(orders).flatMap(([customer, cents]) =>
    customer === null ? [] : (cities.get(customer) ?? []).map((city) => [customer, city, cents]),
  );
}

async function onRanks(size, query) {
  const comms = await initAll(size);
  const tables = await Promise.all(comms.map(query));
  await Promise.all(comms.map((comm) => comm.close()));
  return sorted(tables.flatMap(rowsOf));
}

test.each([
  [1, 70_000],
  [3, 20_000],
  [4, 2],
])('on %i ranks, a group-by and a join of %i rows give the rows of one loop', async (size, rows) => {
  const own = ({ rank }) => ordersOf(rows, rank, size);
  expect(await onRanks(size, (comm) => groupBy(comm, own(comm)))).toEqual(sorted(groupByLoop(ordersOf(rows))));
  expect(await onRanks(size, (comm) => hashJoin(comm, own(comm), customersOf(comm.rank, size)))).toEqual(
    sorted(joinByLoop(ordersOf(rows), customersOf())),
  );
});

test('slices of a table work, null differs from the empty string, and a sum of nulls is null', async () => {
  const orders = new Table({
    customer: vectorFromArray(['a', null, '', 'b', null, 'a', '', 'b'], new Utf8()),
    cents: vectorFromArray([1, 2, 3, null, 5, null, 7, null], new Float64()),
  });
  const own = ({ rank }) => orders.slice(3 * rank, 3 * rank + 3);
  expect(await onRanks(3, (comm) => groupBy(comm, own(comm)))).toEqual(
    sorted([
      ['a', 2, 1],
      [null, 2, 7],
      ['', 2, 10],
      ['b', 2, null],
    ]),
  );
  expect(await onRanks(3, (comm) => hashJoin(comm, own(comm), customersOf(comm.rank, 3)))).toEqual(
    sorted(joinByLoop(orders, customersOf())),
  );
});

test('the program prints what one loop finds', async () => {
  const main = fileURLToPath(new URL('../dist/arrow/main.js', import.meta.url));
  const { stdout } = await tutti(['run', '-n', 2, '--mode', 'processes', main]).done;
  const orders = ordersOf(200_000);
  const groups = groupByLoop(orders).sort((a, b) => b[2] - a[2]);
  expect(stdout).toContain(`${groups.length} groups, and '${groups[0][0]}' spent most: ${groups[0][2]} cents`);
  expect(stdout).toContain(`make ${joinByLoop(orders, customersOf()).length} rows`);
});
