import { median } from '../running.js';

const WARM_UPS = 3;

export async function medianMs(work: () => Promise<unknown>, samples = 9): Promise<number> {
  const times: number[] = [];
  for (let i = 0; i < WARM_UPS + samples; i++) {
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  return median(times.slice(WARM_UPS));
}

/** Microseconds for an empty call: awaited one by one, and among 10,000 that are made at once. */
export async function timeEmptyCalls(empty: () => Promise<unknown>): Promise<[roundTrip: number, amongMany: number]> {
  const [roundTrips, atOnce] = [2000, 10_000];
  const roundTripMs = await medianMs(async () => {
    for (let i = 0; i < roundTrips; i++) await empty();
  });
  const manyMs = await medianMs(() => Promise.all(Array.from({ length: atOnce }, empty)));
  return [(1000 * roundTripMs) / roundTrips, (1000 * manyMs) / atOnce];
}
