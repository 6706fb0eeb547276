/** Formats the C++ sources. With --check, fails if any would change. */
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { provide } from '@tutti/toolchain';

const cwd = fileURLToPath(new URL('..', import.meta.url));
const files = readdirSync(cwd, { recursive: true, encoding: 'utf8' }).filter((name) => /\.[ch]pp$/.test(name));
const flags = process.argv.includes('--check') ? ['--dry-run', '--Werror'] : ['-i'];
const { program, env } = provide('clang-format');
process.exitCode = spawnSync(program, [...flags, ...files], { cwd, env, stdio: 'inherit' }).status ?? 1;
