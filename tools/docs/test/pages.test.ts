import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import Slugger from 'github-slugger';
import { expect, test } from 'vitest';
import { PAGES, read, ROOT, samplesOf, tokensOf } from '../pages.js';

const block = (language, code) => `\`\`\`${language}\n${code}\n\`\`\`\n\n`;

test('a comment applies to the block after it, and to no other', () => {
  const text =
    `<!-- sample ranks=3 mode=processes\nconst a = 1;\n-->\n\n${block('js', 'a;')}` +
    `${block('sh', 'ls')}${block('ts', 'await init();')}<!-- sample file=job.js -->\n\n${block('js', 'b;')}`;
  expect(samplesOf('page', text)).toMatchObject([
    { line: 5, kind: 'rank', ranks: 3, mode: 'processes', code: 'const a = 1;\na;' },
    { line: 13, kind: 'program', language: 'ts', code: 'await init();' },
    { line: 19, kind: 'file', file: 'job.js' },
  ]);
  expect(() => samplesOf('page', `<!-- sample skip -->\n\n${block('js', '')}`)).toThrow('page:3');
});

test('a check runs after the block before it', () => {
  const [checked, other] = samplesOf('page', `${block('js', 'a;')}<!-- check same(a, 1); -->\n\n${block('js', 'b;')}`);
  expect([checked.code, other.code]).toEqual([expect.stringMatching(/^a;\n.*as same.*\n same\(a, 1\);/), 'b;']);
});

function anchorsOf(page) {
  const slugger = new Slugger();
  return tokensOf(read(page)).flatMap(({ type, text }) => (type === 'heading' ? slugger.slug(text) : []));
}

test.each([...PAGES, 'CONTRIBUTING.md', 'examples/README.md'])('the links of %s lead somewhere', (page) => {
  const broken = tokensOf(read(page))
    .flatMap(({ href }) => (href === undefined || /^\w+:/.test(href) ? [] : href))
    .filter((href) => {
      const [file, anchor] = href.split('#');
      const target = file === '' ? page : join(dirname(page), file);
      return !existsSync(join(ROOT, target)) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
    });
  expect(broken).toEqual([]);
});

test("the source files that the contributors' pages name exist", () => {
  const filesIn = (folder) =>
    readdirSync(folder, { withFileTypes: true })
      .filter(({ name }) => !/^(\..*|node_modules|dist|build)$/.test(name))
      .flatMap((entry) => (entry.isDirectory() ? filesIn(`${folder}/${entry.name}`) : `${folder}/${entry.name}`));
  const files = filesIn(ROOT);
  const named = PAGES.filter((page) => page.startsWith('docs/contributing/'))
    .flatMap((page) => tokensOf(read(page)))
    .flatMap(({ type, text }) => (type === 'codespan' && /^[\w/-]+\.(ts|js|c|cpp|hpp)$/.test(text) ? text : []));
  expect(named.length).toBeGreaterThan(20);
  expect(named.filter((name) => !files.some((file) => file.endsWith(`/${name}`)))).toEqual([]);
});
