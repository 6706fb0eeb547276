import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../../conformance/harness/processes.js';
import { reportsOf } from '../dist/reports.js';

const MAIN = `import type { Shared } from './shared.js';
  interface Hidden { count: number }
  /** Told. */
  export declare function told(hidden: Hidden, shared: Shared): void;
  export declare const bare: number;
  export interface Shape {
    side: number;
    /** Told. */
    area(): number;
    area(scale: number): number;
  }
  export {};`;

test('a report finds what has no doc comment, and the types that users cannot import', () => {
  const folder = scratchFolder();
  const exports = {
    '.': { types: './main.d.ts' },
    './shared': { types: './shared.d.ts' },
    './internal': { types: './internal.d.ts' },
    './bindings': { types: './no.d.ts' },
  };
  const manifest = { name: 'sample', exports };
  writeFileSync(join(folder, 'package.json'), JSON.stringify(manifest));
  writeFileSync(join(folder, 'main.d.ts'), MAIN);
  writeFileSync(join(folder, 'shared.d.ts'), '/** Told. */\nexport type Shared = string;');
  writeFileSync(join(folder, 'internal.d.ts'), MAIN);
  const [main, shared, internal, ...others] = reportsOf([{ folder, manifest }]);
  expect(others).toEqual([]);
  expect(main).toEqual({
    path: join(folder, 'api/index.api.md'),
    text: expect.stringContaining('count: number'),
    undocumented: [
      'export const bare',
      'export interface Shape',
      'export interface Shape { area(scale: number): number; }',
      'export interface Shape { side: number; }',
    ],
    unexported: ['Hidden'],
  });
  expect(shared).toMatchObject({ undocumented: [], unexported: [] });
  expect(internal).toMatchObject({ undocumented: ['export const bare', 'export interface Shape'], unexported: [] });
});
