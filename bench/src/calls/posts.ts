/** Each rank posts to the next, with a key and a number that change. Gives the posts that one rank sends in a second. */
import type { Communicator } from '@tutti/core';
import { median } from '../running.js';

const SAMPLES = 7;
const POSTS = 300_000;
const KEYS = Array.from({ length: 1000 }, (_, i) => `key ${i}`);

export default async function (comm: Communicator): Promise<number> {
  const table = new Map<string, number>();
  const service = await comm.service({
    add(key: string, amount: number): void {
      table.set(key, (table.get(key) ?? 0) + amount);
    },
  });
  const rates: number[] = [];
  for (let sample = 0; sample < SAMPLES; sample++) {
    const start = performance.now();
    for (let i = 0; i < POSTS; i++) service.post((comm.rank + 1) % comm.size).add(KEYS[i % KEYS.length], 1 + (i % 3));
    await service.settle();
    rates.push((1000 * POSTS) / (performance.now() - start));
  }
  const total = [...table.values()].reduce((a, b) => a + b);
  if (total !== 2 * SAMPLES * POSTS) throw new Error(`The posts add up to ${total}.`);
  await service.close();
  return median(rates);
}
