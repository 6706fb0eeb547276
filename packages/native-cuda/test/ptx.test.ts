import { expect, test } from 'vitest';
import { kernels, ptxasTests } from './ptxas.js';

ptxasTests([90]);

test('every fold loads and stores 16 bytes at a time', () => {
  const wide = (kind) => new RegExp(`${kind}\\.global\\.(v4\\.b32|v2\\.b64)`);
  const narrow = kernels.filter((text) => !wide('ld').test(text) || !wide('st').test(text));
  expect(narrow.map((text) => text.split('(')[0])).toEqual(['write_table']);
});
