/** Formats the C++ sources. With --check, fails if any would change. */
import { execFileSync, spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { provide } from '@tutti/toolchain';

const cwd = fileURLToPath(new URL('../../..', import.meta.url));
const listed = ['ls-files', '--cached', '--others', '--exclude-standard', '*.[ch]pp', '*.cu'];
const files = execFileSync('git', listed, { cwd, encoding: 'utf8' })
  .split('\n')
  .filter((name) => name !== '' && !name.includes('/generated/'));
const flags = process.argv.includes('--check') ? ['--dry-run', '--Werror'] : ['-i'];
const { program, env } = provide('clang-format');
process.exitCode = spawnSync(program, [...flags, ...files], { cwd, env, stdio: 'inherit' }).status ?? 1;
