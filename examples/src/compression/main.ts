/** node examples/dist/compression/main.js [training] [traffic] [speed] [--epochs 5] [--seed 1] */
import { parseArgs } from 'node:util';
import { launch } from '@tutti/core';
import type { Trained } from './training.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { epochs: { type: 'string', default: '5' }, seed: { type: 'string', default: '1' } },
});

function positive(name: 'epochs' | 'seed'): number {
  if (/^[1-9]\d*$/.test(values[name])) return Number(values[name]);
  throw new Error(`--${name} must be a positive integer, but is ${values[name]}.`);
}

function overTcp<T>(module: string, ranks: number, data?: unknown): Promise<T[]> {
  process.env.TUTTI_SHARED_HEAP = '0';
  return launch<T>(new URL(`${module}.js`, import.meta.url), { ranks, mode: 'processes', backend: 'wasm-cpu', data });
}

function print(title: string, header: string[], rows: string[][]): void {
  const widths = header.map((name, i) => Math.max(name.length, ...rows.map((row) => row[i].length)));
  const line = (row: string[]): string =>
    `| ${row.map((cell, i) => (i === 0 ? cell.padEnd(widths[i]) : cell.padStart(widths[i]))).join(' | ')} |`;
  console.log([title, '', ...[header, widths.map((width) => '-'.repeat(width)), ...rows].map(line), ''].join('\n'));
}

const count = (bytes: number): string => Math.round(bytes).toLocaleString('en-US');

const TABLES: Record<string, () => Promise<void>> = {
  async training() {
    const [rows] = await overTcp<Trained[]>('training', 4, { epochs: positive('epochs'), seed: positive('seed') });
    print(
      `MNIST on 4 ranks over TCP, with --epochs ${values.epochs}. Bytes are those that a rank sends in a step.`,
      ['Setting', 'Accuracy', 'Bytes', 'Times fewer', 'Seconds'],
      rows.map(({ setting, accuracy, bytesPerStep, seconds }) => {
        return [
          setting,
          accuracy,
          count(bytesPerStep),
          (rows[0].bytesPerStep / bytesPerStep).toFixed(2),
          seconds.toFixed(2),
        ];
      }),
    );
  },

  async traffic() {
    const worlds: Record<string, number>[] = [];
    for (const ranks of [3, 5]) worlds.push((await overTcp<Record<string, number>>('traffic', ranks))[0]);
    print(
      'The bytes of a step in other worlds.',
      ['Setting', '3 ranks', 'Times fewer', '5 ranks', 'Times fewer'],
      Object.keys(worlds[0]).map((setting) => [
        setting,
        ...worlds.flatMap((bytes) => [count(bytes[setting]), (bytes.dense / bytes[setting]).toFixed(2)]),
      ]),
    );
  },

  async speed() {
    const [times] = await overTcp<Record<string, number>>('speed', 1);
    print(
      'A whole call on 16 MiB of f32, on one rank.',
      ['Work', 'Milliseconds', 'Copies'],
      Object.entries(times).map(([work, ms]) => [work, ms.toFixed(2), (ms / times.copy).toFixed(1)]),
    );
  },
};

for (const name of positionals.length > 0 ? positionals : Object.keys(TABLES)) {
  if (!Object.hasOwn(TABLES, name))
    throw new Error(`There is no table ${name}. The tables are ${Object.keys(TABLES).join(', ')}.`);
  await TABLES[name]();
}
