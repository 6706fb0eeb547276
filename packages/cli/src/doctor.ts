/** `tutti doctor`: what this machine can run, found by running it. */
import { availableParallelism, totalmem } from 'node:os';
import { launch, type Selection } from '@tutti/core';
import type { Command } from 'commander';

const MODES = ['threads', 'processes'] as const;

interface Trial {
  readonly ok: boolean;
  readonly selection?: Selection;
  readonly error?: string;
}

async function tryMode(mode: (typeof MODES)[number]): Promise<Trial> {
  try {
    const [selection] = await launch<Selection>(new URL('./doctor-rank.js', import.meta.url), {
      ranks: 2,
      mode,
      timeoutMs: 10_000,
    });
    return { ok: true, selection };
  } catch (error) {
    return { ok: false, error: (error as Error).message };
  }
}

async function doctor({ json }: { json?: boolean }): Promise<void> {
  const names = Object.keys(process.env).filter((name) => /^(TUTTI|UCX|NCCL)_/.test(name));
  const report = {
    node: process.version,
    platform: `${process.platform} ${process.arch}`,
    cores: availableParallelism(),
    memoryBytes: totalmem(),
    // People paste this report into bug trackers.
    environment: Object.fromEntries(
      names.sort().map((name) => [name, name === 'TUTTI_TOKEN' ? '(set)' : process.env[name]]),
    ),
    threads: await tryMode('threads'),
    processes: await tryMode('processes'),
  };
  if (MODES.some((mode) => !report[mode].ok)) process.exitCode = 1;
  if (json) return console.log(JSON.stringify(report, undefined, 2));

  console.log(
    `Node ${report.node} on ${report.platform}, ${report.cores} cores, ${(report.memoryBytes / 2 ** 30).toFixed(1)} GiB`,
  );
  for (const [name, value] of Object.entries(report.environment)) console.log(`${name}=${value}`);
  for (const mode of MODES) {
    const { selection, error } = report[mode];
    console.log(
      `\n${mode}: ${selection ? `ok, two ranks ran an allreduce on ${selection.chosen}` : `failed\n  ${error}`}`,
    );
    for (const [name, value] of Object.entries(selection?.details ?? {})) console.log(`  ${name}: ${value}`);
    for (const [name, why] of Object.entries(selection?.passedOver ?? {})) console.log(`  not ${name}: ${why}`);
  }
}

export function doctorCommand(program: Command): void {
  program
    .command('doctor')
    .description('run a small job as threads and as processes, and say which backend each gets and why')
    .option('--json', 'print the report as JSON')
    .action(doctor);
}
