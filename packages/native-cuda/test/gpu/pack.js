// Packs these tests, the built packages and this Node for a GPU machine that has no network and no tools.
import { execFileSync } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { beside } from './worlds.js';

const ROOT = beside('../../../..');
const PACKAGES = ['core', 'wasm-cpu', 'shm', 'compression', 'conformance', 'native-runtime', 'native-cuda'];
const TESTS = 'packages/native-cuda/test/gpu';
const MOST_BYTES = 60 * 2 ** 20;
const RUN = `#!/bin/sh
here=$(dirname "$0")
exec "$here/node" "$here/${TESTS}/main.js" "$@"
`;

export function pack(file) {
  if (process.config.variables.node_shared)
    throw new Error('This Node needs a shared libnode. Use one from nodejs.org.');
  const stage = mkdtempSync(join(tmpdir(), 'tutti-gpu-'));
  const into = (...parts) => join(stage, 'tutti-gpu', ...parts);
  const copy = (path) => existsSync(join(ROOT, path)) && cpSync(join(ROOT, path), into(path), { recursive: true });
  try {
    mkdirSync(into('node_modules/@tutti'), { recursive: true });
    for (const name of PACKAGES) {
      const { files, dependencies = {} } = JSON.parse(
        readFileSync(join(ROOT, 'packages', name, 'package.json'), 'utf8'),
      );
      for (const part of ['package.json', 'LICENSE', ...files]) copy(`packages/${name}/${part}`);
      for (const other of Object.keys(dependencies)) if (!other.startsWith('@tutti/')) copy(`node_modules/${other}`);
      symlinkSync(`../../packages/${name}`, into('node_modules/@tutti', name));
    }
    copy(TESTS);
    cpSync(process.execPath, into('node'));
    writeFileSync(into('run'), RUN, { mode: 0o755 });
    execFileSync('tar', ['-I', 'gzip -1', '-cf', resolve(file), '-C', stage, 'tutti-gpu']);
  } finally {
    rmSync(stage, { recursive: true });
  }
  const { size } = statSync(file);
  if (size > MOST_BYTES) throw new Error(`${file} takes ${size} bytes, which is over 60 MiB.`);
  console.log(
    `Packed ${(size / 2 ** 20).toFixed(1)} MiB. On the GPU machine: tar xf ${basename(file)} && tutti-gpu/run`,
  );
}
