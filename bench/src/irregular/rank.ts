/** One rank of a histogram, an index-gather and a shuffle, all on plain arrays. The argument is the indices of a rank. */
import { init } from '@tutti/core';
import { median } from '../running.js';
import { checksum, fillSkewed, fillUniform, mix, timePass } from './indices.js';

const PASSES = 3;
const comm = await init();
const count = Number(process.argv[2]);
const indices = new Uint32Array(count);
const out = new Uint32Array(count);

/** The median time of some passes, after one that warms up. */
async function measure(pass: () => Promise<unknown>, reset?: () => void): Promise<number> {
  const times: number[] = [];
  while (times.length <= PASSES) {
    reset?.();
    times.push(await timePass(comm, pass));
  }
  return median(times.slice(1));
}

async function report(kernel: string, size: number, ms: number, result: Uint32Array): Promise<void> {
  const check = await checksum(comm, result);
  if (comm.rank === 0) console.log(JSON.stringify({ kernel, size, ms, check }));
}

for (const cells of [count / 100, count]) {
  const table = await comm.array('u32', cells * comm.size);
  const { local } = table;
  const histogram = (): Promise<number> =>
    measure(
      () => table.update('add', indices, 1),
      () => local.fill(0),
    );
  fillUniform(indices, comm.rank, table.length);
  await report('histogram', cells, await histogram(), local);
  for (let i = 0; i < cells; i++) local[i] = mix(comm.rank * cells + i);
  await report('index-gather', cells, await measure(() => table.get(indices, { out })), out);
  if (cells === count) {
    fillSkewed(indices, comm.rank, table.length);
    await report('skewed histogram', cells, await histogram(), local);
  }
  await table.close();
}

const key = new Uint32Array((count / 10) * 4);
fillUniform(key, comm.rank, 2 ** 32);
const columns = { key, amount: new Float64Array(key.length).map((_, i) => i) };
const destinations = new Int32Array(key.length).map((_, i) => key[i] % comm.size);
const room = { key: new Uint32Array(2 * key.length), amount: new Float64Array(2 * key.length) };
for (const [kernel, out] of [
  ['shuffle', undefined],
  ['shuffle into out', room],
] as const) {
  let got: { key: Uint32Array; amount: Float64Array } = columns;
  const ms = await measure(async () => {
    got = await comm.shuffle(columns, destinations, { out });
  });
  await report(
    kernel,
    key.length,
    ms,
    got.key.map((value, i) => value + got.amount[i]),
  );
}
await comm.close();
