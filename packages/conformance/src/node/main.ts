/** The `tutti-conformance` command. */
import { createRequire } from 'node:module';
import { constants } from 'node:os';
import { TuttiError } from '@tutti/core';
import { LIMIT, SECONDS, type Kind } from '@tutti/core/launcher';
import { Command, InvalidArgumentError } from 'commander';
import { checkBackend } from './check.js';
import { invalid, namesOf, type CheckOptions, type Mode } from './options.js';

const USAGE_STATUS = 2;
const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

const HELP = `
Examples:
  tutti-conformance backend.ts
  tutti-conformance backend.ts -n 2,5 --mode processes --only window

It exits with 0 if the backend passes, 1 if it fails, and 2 if the command is wrong.`;

interface Flags extends Pick<CheckOptions, 'only' | 'skip' | 'maxFailures'> {
  readonly ranks?: number[];
  readonly mode?: Mode[];
  readonly export?: string;
  readonly timeout?: number;
  readonly list?: boolean;
}

/** Values with commas or spaces between. A flag that is given again adds to them. */
function listOf<T>(parse: (word: string) => T): (text: string, before?: T[]) => T[] {
  return (text, before = []) => [
    ...before,
    ...text
      .trim()
      .split(/[\s,]+/)
      .map(parse),
  ];
}

function aboveZero(kind: Kind<number>, wanted: string): (text: string) => number {
  return (text) => {
    const value = kind.read(text) ?? 0;
    if (value > 0) return value;
    throw new InvalidArgumentError(`Write ${wanted}.`);
  };
}

const positive = aboveZero(LIMIT, 'a whole number above 0');
const milliseconds = aboveZero(SECONDS, 'a time above 0, such as 30, 0.5 or 2m');

async function run(module: string | undefined, flags: Flags): Promise<void> {
  const { only, skip, maxFailures } = flags;
  if (flags.list) return console.log(namesOf({ only, skip }).join('\n'));
  if (module === undefined)
    throw invalid('name the module that exports the backend, as in: tutti-conformance backend.ts');
  const { ok } = await checkBackend(module, {
    ...{ only, skip, maxFailures },
    sizes: flags.ranks,
    modes: flags.mode,
    exportName: flags.export,
    timeoutMs: flags.timeout,
    print: (text) => process.stdout.write(text),
  });
  process.exitCode = ok ? 0 : 1;
}

const command = new Command('tutti-conformance')
  .description('Runs the suite that every Tutti backend passes.')
  .version(version)
  .argument('[module]', 'the JavaScript or TypeScript file that exports the backend')
  .option('-n, --ranks <sizes>', 'how many ranks each world has (default: 1,3)', listOf(positive))
  .option(
    '--mode <modes>',
    'thread, threads or processes (default: all that its probe accepts)',
    listOf((word) => word.toLowerCase()),
  )
  .option('-t, --only <pattern>', 'run the scenarios whose names match')
  .option('--skip <pattern>', 'leave out the scenarios whose names match')
  .option('--export <name>', 'which export is the backend (default: the default one, or the only one)')
  .option('--timeout <time>', 'for each scenario (default: 60s)', milliseconds)
  .option('--max-failures <count>', 'stop after so many, or never with "infinity" (default: 5)', positive)
  .option('--list', 'name the scenarios, and run none')
  .showHelpAfterError('Add --help for the options and examples.')
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : USAGE_STATUS))
  .addHelpText('after', HELP)
  .action(run);

// An exit, unlike a signal, removes the job's folder.
for (const signal of ['SIGINT', 'SIGTERM'] as const)
  process.on(signal, () => process.exit(128 + constants.signals[signal]));

try {
  await command.parseAsync();
} catch (error) {
  if (!(error instanceof TuttiError)) throw error;
  console.error(`tutti-conformance: ${error.message}`);
  process.exitCode = USAGE_STATUS;
}
