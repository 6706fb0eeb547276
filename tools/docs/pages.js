// The pages and their samples. docs/contributing/testing.md describes the comments that say how a sample is run.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { marked } from 'marked';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

const within = (folder) => readdirSync(join(ROOT, folder)).map((name) => `${folder}/${name}`);

export const PAGES = [
  'README.md',
  ...[...within('docs'), ...within('docs/contributing')].filter((path) => path.endsWith('.md')),
  ...within('packages').map((folder) => `${folder}/README.md`),
].filter((page) => existsSync(join(ROOT, page)));

export const read = (page) => readFileSync(join(ROOT, page), 'utf8');

/** Every token of a page, nested ones included, in order. */
export function tokensOf(text) {
  const tokens = [];
  marked.walkTokens(marked.lexer(text), (token) => void tokens.push(token));
  return tokens.filter(({ type }) => type !== 'space');
}

const LANGUAGES = { js: 'js', mjs: 'js', javascript: 'js', ts: 'ts', typescript: 'ts' };
const KINDS = ['script', 'browser', 'gpu', 'types'];
const SETTINGS = ['ranks', 'mode', 'backend', 'file'];
const COMMENT = /^\s*<!--\s*sample\b(.*?)(?:\n(.*?))?-->\s*$/s;
const CHECK = /^\s*<!--\s*check\b(.*?)-->\s*$/s;

/** The code that tests a sample's results, from the token after the sample. */
function checkIn(token) {
  const [, code] = (token?.type === 'html' && CHECK.exec(token.raw)) || [];
  return code === undefined ? '' : `\nimport { deepStrictEqual as same } from 'node:assert';\n${code}`;
}

function readWords(words, where) {
  const how = {};
  for (const word of words.split(/\s+/).filter(Boolean)) {
    const [name, value] = word.split('=');
    if (KINDS.includes(word)) how.kind = word;
    else if (SETTINGS.includes(name) && value) how[name] = name === 'ranks' ? Number(value) : value;
    else throw new Error(`${where}: a sample's comment cannot say "${word}".`);
  }
  return how;
}

/** Each has `page`, `line`, `language`, `code`, and a `kind`: one of KINDS, `file`, `program` or `rank`. */
export function samplesOf(page, text = read(page)) {
  const tokens = tokensOf(text);
  let at = 0;
  return tokens.flatMap((token, i) => {
    const language = token.type === 'code' && LANGUAGES[token.lang];
    if (!language) return [];
    at = text.indexOf(`\`\`\`${token.lang}\n`, at) + 1;
    const line = text.slice(0, at).split('\n').length;
    const [, words = '', before = ''] = (tokens[i - 1]?.type === 'html' && COMMENT.exec(tokens[i - 1].raw)) || [];
    const how = readWords(words, `${page}:${line}`);
    const code = before + token.text + checkIn(tokens[i + 1]);
    const kind = how.file ? 'file' : (how.kind ?? (/\b(init|elastic)\(/.test(code) ? 'program' : 'rank'));
    return [{ ...how, page, line, language, kind, code }];
  });
}
