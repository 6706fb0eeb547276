/** Made-up tables of a shop. A row follows from its number alone, so each rank can make its own share. */
import { Float64, Table, Utf8, vectorFromArray } from 'apache-arrow';

export type Orders = Table<{ customer: Utf8; cents: Float64 }>;
export type Customers = Table<{ name: Utf8; city: Utf8 }>;

/** Orders name this many customers, and the table of customers lacks some of them. */
export const CUSTOMERS = 10_000;
const CITIES = ['Lisboa', 'Kraków', '東京', 'Nairobi', '', null];
const BATCH_ROWS = 65_536;

function scramble(n: number): number {
  const mixed = Math.imul(n ^ (n >>> 15), 0x2c1b3c6d);
  return Math.imul(mixed ^ (mixed >>> 12), 0x297a2d39) >>> 8;
}

const nameOf = (id: number): string | null => (id === 0 ? null : id === 1 ? '' : `${id % 9 ? 'shop' : 'café'} ${id}`);

/** A rank's share of `rows` rows, in record batches as a file would give them. */
function share<T extends Table>(rows: number, rank: number, size: number, make: (numbers: number[]) => T): T {
  const [first, end] = [rank, rank + 1].map((one) => Math.floor((rows * one) / size));
  const parts: T[] = [];
  for (let at = first; at < end || parts.length === 0; at += BATCH_ROWS)
    parts.push(make(Array.from({ length: Math.min(BATCH_ROWS, end - at) }, (_, i) => at + i)));
  return parts[0].concat(...parts.slice(1)) as T;
}

export function ordersOf(rows: number, rank = 0, size = 1): Orders {
  return share(rows, rank, size, (numbers) => {
    const customer = numbers.map((n) => nameOf(scramble(n) % CUSTOMERS));
    const cents = numbers.map((n) => (n % 11 === 0 ? null : scramble(~n) % 10_000));
    return new Table({ customer: vectorFromArray(customer, new Utf8()), cents: vectorFromArray(cents, new Float64()) });
  });
}

/** Some names are there twice. */
export function customersOf(rank = 0, size = 1): Customers {
  return share(CUSTOMERS, rank, size, (numbers) => {
    const name = numbers.map((n) => nameOf(n % (0.9 * CUSTOMERS)));
    const city = numbers.map((n) => CITIES[scramble(n) % CITIES.length]);
    return new Table({ name: vectorFromArray(name, new Utf8()), city: vectorFromArray(city, new Utf8()) });
  });
}
