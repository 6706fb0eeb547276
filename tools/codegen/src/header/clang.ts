/** Runs the pinned clang on a header with some lines of C after it. */
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { provide } from '@tutti/toolchain';
import type { Source } from './model.js';

/** The parts of clang's JSON syntax tree that the generator reads. */
export interface AstNode {
  readonly id: string;
  readonly kind: string;
  readonly name?: string;
  readonly type?: { readonly qualType: string };
  readonly inner?: readonly AstNode[];
  readonly decl?: { readonly id: string; readonly name: string };
  readonly previousDecl?: string;
  readonly completeDefinition?: boolean;
  readonly tagUsed?: string;
  readonly qualifiers?: string;
  readonly size?: number;
  readonly isBitfield?: boolean;
  readonly isImplicit?: boolean;
  readonly inline?: boolean;
  readonly variadic?: boolean;
}

let clang: string | undefined;

/** Emscripten comes with a complete clang, which can compile for this machine too. */
function findClang(): string {
  const { program, env } = provide('emscripten');
  const root = spawnSync(join(dirname(program), 'em-config'), ['LLVM_ROOT'], { env, encoding: 'utf8' }).stdout;
  return join(root.trim(), 'clang');
}

function run(
  source: Source,
  lines: readonly string[],
  args: readonly string[],
): { ok: boolean; out: string; errors: string } {
  const target = `--target=${process.arch === 'arm64' ? 'aarch64' : 'x86_64'}-linux-gnu`;
  const common = ['--no-default-config', target, '--sysroot=/', '-w', '-ferror-limit=0', ...source.flags];
  const input = [`#include <${source.header}>`, ...lines, ''].join('\n');
  const options = { input, encoding: 'utf8', maxBuffer: 2 ** 29 - 24 } as const;
  clang ??= findClang();
  const { status, stdout, stderr } = spawnSync(clang, [...common, ...args, '-x', 'c', '-'], options);
  return { ok: status === 0, out: stdout, errors: stderr };
}

function runOrThrow(source: Source, lines: readonly string[], args: readonly string[]): string {
  const { ok, out, errors } = run(source, lines, args);
  if (!ok) throw new Error(`clang cannot compile ${source.header}:\n${errors}`);
  return out;
}

export function parse(source: Source, lines: readonly string[] = []): readonly AstNode[] {
  return (JSON.parse(runOrThrow(source, lines, ['-fsyntax-only', '-Xclang', '-ast-dump=json'])) as AstNode).inner ?? [];
}

/** Returns the bodies of the object-like macros. */
export function listMacros(source: Source): Map<string, string> {
  const definitions = runOrThrow(source, [], ['-E', '-dM'])
    .split('\n')
    .map((line) => line.split(' '));
  return new Map(
    definitions.filter(([, name]) => name && !name.includes('(')).map(([, name, ...body]) => [name, body.join(' ')]),
  );
}

/** Returns what each macro expands to, once the macros within it have been expanded too. */
export function expand(source: Source, macros: readonly string[]): string[] {
  const lines = runOrThrow(
    source,
    macros.map((name) => `@ ${name}`),
    ['-E', '-P'],
  ).split('\n');
  return lines.filter((line) => line.startsWith('@')).map((line) => line.slice(1).trim());
}

/** Returns whether each line compiles. */
export function tryLines(source: Source, lines: readonly string[]): boolean[] {
  const { errors } = run(source, lines, ['-fsyntax-only', '-fno-caret-diagnostics']);
  const failed = new Set([...errors.matchAll(/^<stdin>:(\d+):\d+: error/gm)].map(([, line]) => Number(line) - 2));
  return lines.map((_, i) => !failed.has(i));
}

/** Compiles and runs a program, which calls nothing in the library, and returns what it prints. */
export function execute(source: Source, lines: readonly string[]): string {
  const folder = mkdtempSync(join(tmpdir(), 'tutti-codegen-'));
  try {
    runOrThrow(source, lines, ['-o', join(folder, 'probe')]);
    return spawnSync(join(folder, 'probe'), { encoding: 'utf8', maxBuffer: 2 ** 28 }).stdout;
  } finally {
    rmSync(folder, { recursive: true });
  }
}
