// Compiles the double against the real headers. It is kept among the fetched tools, under the hash of its sources.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { install, LIBRARIES, prefixOf } from '@tutti/toolchain';

const HERE = fileURLToPath(new URL('.', import.meta.url));
/** nccl.h includes CUDA's headers for narrow floats, which it does not use, and which need a whole toolkit. */
const WITHOUT_NARROW_FLOATS = ['-D__CUDA_FP16_H__', '-D__CUDA_BF16_H__', '-D__CUDA_FP8_H__'];

export const cudaFolder = (part) => join(install('cuda', LIBRARIES.cuda), 'targets/x86_64-linux', part);
export const ncclFolder = (name, part) => join(install(name, LIBRARIES[name]), part);

const cxx = (...args) => promisify(execFile)(process.env.CXX ?? 'c++', args);

const NAME = 'libdouble.so';

async function compile() {
  const files = readdirSync(HERE).filter((file) => /\.[ch]pp$/.test(file));
  const includes = [cudaFolder('include'), ncclFolder('nccl', 'include')].flatMap((path) => ['-isystem', path]);
  const flags = ['-std=c++20', '-Wall', '-Wextra', '-fPIC', '-pthread', ...WITHOUT_NARROW_FLOATS, ...includes];
  const hash = createHash('sha256').update(flags.join(' '));
  for (const file of files) hash.update(readFileSync(join(HERE, file)));
  const into = join(dirname(prefixOf(LIBRARIES.cuda)), `cuda-double-${hash.digest('hex').slice(0, 16)}`);
  const output = join(into, NAME);
  if (existsSync(output)) return output;
  mkdirSync(into, { recursive: true });
  // Two test files may be compiling it at once.
  const draft = mkdtempSync(join(into, 'draft-'));
  const objects = await Promise.all(
    files
      .filter((file) => file.endsWith('.cpp'))
      .map(async (file) => {
        const object = join(draft, `${basename(file, '.cpp')}.o`);
        // Only the interpreter and the arithmetic are worth the optimiser's time.
        await cxx(...flags, /^(ptx|transfers)/.test(file) ? '-O1' : '-O0', '-c', join(HERE, file), '-o', object);
        return object;
      }),
  );
  await cxx(...objects, '-pthread', '-shared', '-o', join(draft, NAME));
  renameSync(join(draft, NAME), output);
  rmSync(draft, { recursive: true });
  return output;
}

let built;

/** Resolves to the library's path. */
export const buildDouble = () => (built ??= compile());
