import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../../conformance/harness/processes.js';
import { reportsOf } from '../dist/reports.js';

test('a report shows the types behind an export, and finds each export with no doc comment', () => {
  const folder = scratchFolder();
  const manifest = { name: 'sample', exports: { '.': { types: './main.d.ts' }, './bindings': { types: './no.d.ts' } } };
  writeFileSync(join(folder, 'package.json'), JSON.stringify(manifest));
  writeFileSync(
    join(folder, 'main.d.ts'),
    `interface Hidden { count: number }
    /** Told. */
    export declare function told(hidden: Hidden): void;
    export declare const bare: number;
    export interface Shape { side: number }
    export {};`,
  );
  expect(reportsOf([{ folder, manifest }])).toEqual([
    {
      path: join(folder, 'api/index.api.md'),
      text: expect.stringContaining('count: number'),
      undocumented: ['export const bare', 'export interface Shape'],
    },
  ]);
});
