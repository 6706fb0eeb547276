import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';

const folders = (): string[] => (process.env.PATH ?? '').split(delimiter);

/** Returns the path of the first of these programs that is on PATH. */
export const onPath = (...programs: string[]): string | undefined =>
  programs.flatMap((program) => folders().map((folder) => join(folder, program))).find((path) => existsSync(path));

/** Adds a folder to the PATH of this process and of those that it starts. The system's programs still come first. */
export function addToPath(folder: string): void {
  if (!folders().includes(folder)) process.env.PATH = [...folders(), folder].join(delimiter);
}

/** Runs a program. If it fails, the error that is thrown has the last lines of its output. */
export function run(program: string, ...args: string[]): void {
  const { status, stdout, stderr, error } = spawnSync(program, args, { encoding: 'utf8', maxBuffer: Infinity });
  if (status === 0) return;
  const output = error?.message ?? `${stdout}${stderr}`.trim().split('\n').slice(-4).join('\n');
  throw new Error(`${program} failed: ${output}`);
}

const quoted = (word: string): string => `'${word.replaceAll("'", `'\\''`)}'`;

/** Writes a shell script that runs `program` with these variables, and with the script's own arguments. */
export function writeWrapper(path: string, program: string, env: Readonly<Record<string, string>>): void {
  const settings = Object.entries(env).map(([name, value]) => `${name}=${quoted(value)}`);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `#!/bin/sh\n${settings.join(' ')} exec ${quoted(program)} "$@"\n`, { mode: 0o755 });
}
