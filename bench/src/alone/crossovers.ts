/** Times each algorithm that can run a collective over TCP, which is where the selection's thresholds come from. */
import type { AlgorithmName, Communicator } from '@tutti/core';
import { median, rounded } from '../running.js';

const CANDIDATES: Record<string, readonly AlgorithmName[]> = {
  allReduce: ['inline', 'direct', 'rs-ag'],
  broadcast: ['inline', 'direct', 'binomial', 'chain'],
  allToAll: ['inline', 'direct'],
  scan: ['inline', 'direct', 'sliced'],
};
const SIZES = [12, 14, 15, 16, 17, 18, 20, 22].map((power) => 2 ** power);
const ROUNDS = 7;

export default async function crossovers(comm: Communicator): Promise<object[]> {
  const rows: object[] = [];
  for (const [collective, algorithms] of Object.entries(CANDIDATES)) {
    const name = collective as 'allReduce';
    for (const bytes of SIZES) {
      const count = Math.floor(bytes / 4 / comm.size) * comm.size;
      const data = new Float32Array(count);
      const out = new Float32Array(count);
      const fitting = algorithms.filter((algorithm) =>
        fits(() => comm.explain(name, { dtype: 'f32', count, algorithm })),
      );
      const calls = Math.min(100, Math.ceil(2 ** 23 / bytes));
      const times = fitting.map((): number[] => []);
      for (let round = 0; round < ROUNDS; round++) {
        for (const [i, algorithm] of fitting.entries()) {
          const options = collective === 'broadcast' ? { algorithm, root: 0 } : { algorithm, out };
          const start = performance.now();
          for (let call = 0; call < calls; call++) await comm[name](data, options);
          times[i].push(await comm.allReduce((1000 * (performance.now() - start)) / calls, { op: 'max' }));
        }
      }
      const us = Object.fromEntries(fitting.map((algorithm, i) => [algorithm, rounded(median(times[i]))]));
      rows.push({ collective, bytes, chosen: comm.explain(name, { dtype: 'f32', count }).algorithm, ...us });
    }
  }
  return rows;
}

function fits(explain: () => unknown): boolean {
  try {
    return explain() !== undefined;
  } catch {
    return false;
  }
}
