// Provokes each message that the troubleshooting page quotes, as docs/contributing/testing.md describes.
import { expect, test } from 'vitest';
import { freePort, node, script, tutti } from '../../conformance/harness/processes.js';
import { read, tokensOf } from '../pages.js';

const COMMENT = /^<!-- provoke (.*?)(?:\n(.*?))?-->/s;

const CASES = tokensOf(read('docs/troubleshooting.md')).flatMap(({ type, raw }, i, tokens) => {
  const [, command, code = ''] = (type === 'html' && COMMENT.exec(raw)) || [];
  return command === undefined ? [] : [{ command, code, quoted: tokens[i + 1].text }];
});

/** The page wraps long lines, and writes … for what varies. */
const patternOf = (quoted) =>
  new RegExp(
    quoted
      .replace(/[$()*+.?[\\\]^{|}]/g, '\\$&')
      .replace(/\s+/g, '\\s+')
      .replaceAll('…', '.*'),
  );

test('the page has messages to provoke', () => expect(CASES.length).toBeGreaterThan(10));

test.each(CASES)('$quoted', async ({ command, code, quoted }) => {
  const words = command.replace('PORT', await freePort()).match(/\S+/g);
  const env = Object.fromEntries(words.filter((word) => word.includes('=')).map((word) => word.split('=')));
  const args = words.filter((word) => !word.includes('='));
  const job = script(`const comm = await tutti.init();\n${code}`);
  const { output } = (args.length > 0 ? tutti : node)([...args, job], { TUTTI_BACKEND: 'wasm-cpu', ...env });
  await expect.poll(() => output.stderr, { timeout: 30_000 }).toMatch(patternOf(quoted));
});
