/**
 * A hash table spread over the ranks, on a service. Each rank counts its share of the keys, whoever owns them.
 * tutti run -n 4 examples/dist/hash-table.js
 */
import { init } from '@tutti/core';

const NUMBERS = 2_000_000;

const comm = await init();
const table = new Map<string, number>();
const ownerOf = (key: string): number =>
  [...key].reduce((hash, letter) => (31 * hash + letter.charCodeAt(0)) % 65_521, 0) % comm.size;

const service = await comm.service({
  add(key: string, count: number): void {
    table.set(key, (table.get(key) ?? 0) + count);
  },
  get: (key: string): number => table.get(key) ?? 0,
  size: (): number => table.size,
});

// How many squares end in each three digits?
for (let n = comm.rank, posts = 1; n < NUMBERS; n += comm.size, posts++) {
  const key = String((n * n) % 1000).padStart(3, '0');
  service.post(ownerOf(key)).add(key, 1);
  if (posts % 100_000 === 0) await service.drain();
}
await service.settle();

if (comm.rank === 0) {
  const sizes = await service.all.size();
  console.log(`${sizes.reduce((a, b) => a + b)} endings, held as ${sizes.join(' + ')}`);
  for (const key of ['000', '376', '999']) console.log(`${key}: ${await service.at(ownerOf(key)).get(key)}`);
}
await service.close();
await comm.close();
