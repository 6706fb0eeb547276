// Which of a job's TypeScript files run as ES modules in a project of CommonJS.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, expect, test } from 'vitest';
import { withFormat } from '../dist/features/launch/node/rank/format-hook.js';

const TSX = createRequire(import.meta.url).resolve('tsx/package.json');
const folder = mkdtempSync(join(tmpdir(), 'tutti-format-'));
afterAll(() => rmSync(folder, { recursive: true }));

function formatOf(source) {
  const url = pathToFileURL(join(folder, 'job.ts'));
  writeFileSync(url, source);
  return withFormat({ url: url.href, format: 'commonjs' }, { conditions: ['node', 'import'] }, TSX).format;
}

test.each([
  'export const n: number = 1;',
  '// Unlike require("x"), this needs no __dirname.\nexport {};',
  'export const hint = "set module.exports";',
  'const __dirname = process.cwd(); console.log(__dirname);',
  'function require(condition: boolean) {} require(true);',
  'if (process.argv[2]) {\n  await run(() => require("x"));\n}',
  'for await (const line of lines) require(line);',
  'console.log(import.meta.dirname ?? __dirname);',
  'require(',
])('%j is a module', (source) => expect(formatOf(source)).toBe('module'));

test.each([
  'const fs = require ("node:fs");',
  'import fs = require("node:fs"); fs.existsSync(".");',
  'console.log(`${__filename}`);',
  'if (require.main === module) main();',
  'module.exports = 1;',
  'exports.default = 1;',
  'export = 1;',
  '// There is no import.meta here.\nconsole.log(__dirname);',
  'async function main() {\nawait read(__dirname);\n}',
])('%j stays CommonJS', (source) => expect(formatOf(source)).toBe('commonjs'));
