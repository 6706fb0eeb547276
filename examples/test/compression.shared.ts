import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import { node } from '../../tools/conformance/harness/processes.js';

/** The numbers in each row of the table that the benchmark prints. */
export async function table(...args) {
  const { status, stdout, stderr } = await node([
    fileURLToPath(new URL('../dist/compression/main.js', import.meta.url)),
    ...args,
  ]).done;
  expect([status, stderr]).toEqual([0, '']);
  const rows = stdout
    .match(/^\|.*(?=\|$)/gm)
    .slice(2)
    .map((line) => line.split('|').slice(1));
  return Object.fromEntries(
    rows.map(([name, ...cells]) => [name.trim(), cells.map((cell) => parseFloat(cell.replaceAll(',', '')))]),
  );
}
