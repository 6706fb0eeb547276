// Someone writes a backend outside the checkout, from the tarballs and the manual's page alone.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../dist/packages.js';
import { installedProject } from './projects.js';

const PAGE = readFileSync(join(ROOT, 'docs/writing-a-backend.md'), 'utf8');
export const FILES = Object.fromEntries(
  [...PAGE.matchAll(/```ts\n\/\/ (\S+)\n([^]*?)```/g)].map(([, name, code]) => [name, code]),
);
export const [PASSING, FAILING] = [...PAGE.matchAll(/```text\n([^]*?)```/g)].map(([, text]) => text);

export const project = installedProject('backend', ['core', 'wasm-cpu', 'compression', 'conformance'], ['vitest']);
project.write(FILES);

export const shell = (line) => project.shell(line, { NO_COLOR: '1' }).done;
