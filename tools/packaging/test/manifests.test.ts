import { readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { dirname, join, normalize } from 'node:path';
import { publint } from 'publint';
import { formatMessage } from 'publint/utils';
import ts from 'typescript';
import { describe, expect, test } from 'vitest';
import { PACKAGES, ROOT } from '../dist/packages.js';
import { binOf, run } from './commands.js';
import { packed } from './projects.js';

const WORKSPACE = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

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

  test('describes itself for the registry', () => {
    expect(manifest).toMatchObject({
      description: expect.stringMatching(/\w/),
      keywords: expect.arrayContaining(['tutti']),
      license: 'Apache-2.0',
      engines: WORKSPACE.engines,
      sideEffects: expect.anything(),
      publishConfig: { access: 'public' },
    });
    const listed = Array.isArray(manifest.sideEffects) ? manifest.sideEffects : [];
    expect(packed[name].files).toEqual(expect.arrayContaining(listed.map((path) => normalize(path))));
  });

  test('has every source that its maps name', () => {
    const { files } = packed[name];
    const named = files
      .filter((file) => file.endsWith('.map'))
      .flatMap((map) =>
        JSON.parse(readFileSync(join(folder, map), 'utf8')).sources.map((source) => join(dirname(map), source)),
      );
    expect(named).not.toEqual([]);
    expect(named.filter((source) => !files.includes(source))).toEqual([]);
  });

  test.concurrent('passes publint and attw', async () => {
    const { tarball } = packed[name];
    const options = { pack: { tarball: new Uint8Array(readFileSync(tarball)).buffer }, level: 'suggestion' } as const;
    const { messages, pkg } = await publint(options);
    expect(messages.map((message) => formatMessage(message, pkg))).toEqual([]);
    await run(ROOT, [binOf('attw'), tarball, '--profile', 'esm-only', '--no-definitely-typed']);
  });
});
