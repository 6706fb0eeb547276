import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import { testWith } from '../../tools/conformance/harness/needs.js';
import { node } from '../../tools/conformance/harness/processes.js';

export const withPeers = testWith('compiler', 'namespaces', 'openmpi', 'mpich');
export const bench = (args, env) =>
  node([fileURLToPath(new URL('../dist/main.js', import.meta.url)), ...args], env).done;

/** Runs a benchmark, which must succeed, and gives the rows of its table by the names of the columns. */
export async function tableOf(...args) {
  const { status, stdout, stderr } = await bench(args);
  expect(status, stderr).toBe(0);
  const [names, ...rows] = stdout.match(/^│.*(?=│$)/gm).map((line) =>
    line
      .split('│')
      .slice(2)
      .map((cell) => cell.trim()),
  );
  const valueOf = (cell) => (cell.startsWith("'") ? cell.slice(1, -1) : Number(cell));
  return rows.map((cells) =>
    Object.fromEntries(cells.flatMap((cell, i) => (cell === '' ? [] : [[names[i], valueOf(cell)]]))),
  );
}

/** Both times were measured, and `ratio` is their quotient. Each of the three has been rounded to three digits. */
export function expectRatio(ratio, time, otherTime) {
  expect(Math.min(time, otherTime)).toBeGreaterThan(0);
  expect(Math.abs(ratio / (time / otherTime) - 1)).toBeLessThan(0.02);
}
