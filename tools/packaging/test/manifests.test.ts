import { readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { join } from 'node:path';
import { publint } from 'publint';
import { formatMessage } from 'publint/utils';
import ts from 'typescript';
import { beforeAll, describe, expect, test } from 'vitest';
import { PACKAGES, ROOT } from '../dist/packages.js';
import { binOf, pack, run } from './projects.js';

let packed;
beforeAll(async () => (packed = await pack(PACKAGES.map(({ name }) => name))), 120_000);

test('Changesets versions all the packages together', () => {
  const { fixed } = JSON.parse(readFileSync(join(ROOT, '.changeset/config.json'), 'utf8'));
  expect(fixed.map((group) => group.sort())).toEqual([PACKAGES.map(({ manifest }) => manifest.name).sort()]);
  expect(new Set(PACKAGES.map(({ manifest }) => manifest.version)).size).toBe(1);
});

test('core ships the changelog', () => expect(packed.core.files).toContain('CHANGELOG.md'));

describe.each(PACKAGES)('$name', ({ name, folder, manifest }) => {
  test('has its README and licence, and declares what it imports', () => {
    const { files } = packed[name];
    expect(files).toEqual(expect.arrayContaining(['README.md', 'LICENSE']));
    const declared = [manifest.name, ...Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies })];
    const undeclared = files
      .filter((file) => /\.(js|d\.ts)$/.test(file))
      .flatMap((file) => ts.preProcessFile(readFileSync(join(folder, file), 'utf8')).importedFiles)
      .map(({ fileName }) => fileName)
      .filter((specifier) => !/^[.#]/.test(specifier) && !isBuiltin(specifier))
      .filter((specifier) => !declared.some((other) => `${specifier}/`.startsWith(`${other}/`)));
    expect(undeclared).toEqual([]);
  });

  test.concurrent('passes publint and attw', async () => {
    const { tarball } = packed[name];
    const options = { pack: { tarball: new Uint8Array(readFileSync(tarball)).buffer }, level: 'warning' } as const;
    const { messages, pkg } = await publint(options);
    expect(messages.map((message) => formatMessage(message, pkg))).toEqual([]);
    await run(ROOT, [binOf('attw'), tarball, '--profile', 'esm-only', '--no-definitely-typed']);
  });
});
