/**
 * Tasks in an existing Piscina pool add up a histogram among themselves, with no trip through the main thread.
 * node examples/dist/piscina.js
 */
import { isMainThread } from 'node:worker_threads';
import { createThreadGroup, init, type Ticket } from '@tutti/core';
import { Piscina } from 'piscina';

const THREADS = 3;
const BELOW = 300_000;

function isPrime(n: number): boolean {
  for (let divisor = 2; divisor * divisor <= n; divisor++) if (n % divisor === 0) return false;
  return true;
}

export default async function countLastDigits(ticket: Ticket): Promise<number[]> {
  const comm = await init({ ticket });
  const histogram = new Uint32Array(10);
  for (let n = 2 + comm.rank; n < BELOW; n += comm.size) if (isPrime(n)) histogram[n % 10]++;
  await comm.allReduce(histogram);
  await comm.close();
  return [...histogram];
}

if (isMainThread) {
  // The tasks wait for each other, so the pool must be able to run all of them at once.
  const pool = new Piscina<Ticket, number[]>({ filename: import.meta.url, minThreads: THREADS, maxThreads: THREADS });
  const tasks = createThreadGroup(THREADS).map((ticket) => pool.run(ticket, { transferList: ticket.transfer }));
  for (const histogram of await Promise.all(tasks))
    console.log(`primes below ${BELOW} by last digit: ${histogram.join(' ')}`);
  await pool.close();
}
