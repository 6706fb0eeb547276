import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const folders = (): string[] => (process.env.PATH ?? '').split(delimiter);

/** The first of these programs that is on PATH. */
export const onPath = (...programs: string[]): string | undefined =>
  programs.flatMap((program) => folders().map((folder) => join(folder, program))).find((path) => existsSync(path));

/** For this process and those that it starts. The system's programs stay ahead. */
export function addToPath(folder: string): void {
  if (!folders().includes(folder)) process.env.PATH = [...folders(), folder].join(delimiter);
}

/** Throws the end of what the program printed, if it fails. */
export function run(program: string, ...args: string[]): void {
  const { status, stdout, stderr, error } = spawnSync(program, args, { encoding: 'utf8', maxBuffer: Infinity });
  if (status === 0) return;
  const said = error?.message ?? `${stdout}${stderr}`.trim().split('\n').slice(-4).join('\n');
  throw new Error(`${program} failed: ${said}`);
}
