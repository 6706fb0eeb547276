import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { compacted, unsqueezed } from '../dist/compact.js';

const BROKEN_AFTER_DOT = 'const a={b:"x"};if(!(a.\nb in{x:1}))"missing";else"found"';

test('code that TypeScript misreads stops the build', () => {
  expect(() => compacted(BROKEN_AFTER_DOT)).toThrow('Identifier expected');
});

test.each([
  [BROKEN_AFTER_DOT, 'found'],
  ['"four\\\n    spaces"', 'four    spaces'],
  ['`four\\\n    ${"spaces"}`', 'four    spaces'],
])('squeezed code keeps its meaning when it is laid out again: %j', (code, value) => {
  expect(runInNewContext(compacted(unsqueezed(code)))).toBe(value);
});

test.each([
  'let a = 1; a + +a - -a + a++ + ++a',
  'const \u00e9 = 2; 1 .toFixed(\u00e9) + typeof \u00e9',
  '[/a/ instanceof RegExp, 4 / /x/.source.length].join()',
  'let n = 3; [n-- > 2, n < !--n].join()',
  '`two\n    lines ${ 1 + 1 } apart`',
])('code keeps its meaning without its spaces: %j', (code) => {
  expect(runInNewContext(compacted(code))).toBe(runInNewContext(code));
});
