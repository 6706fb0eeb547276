import { createRequire } from 'node:module';
import { TuttiError } from '@tutti/core';
import { restartForHeap, sweepStatusFiles } from '@tutti/core/launcher';
import { Command } from 'commander';
import { benchCommand } from './bench/command.js';
import { doctorCommand } from './doctor.js';
import { runCommand } from './run/command.js';
import { ENDING, WARNING } from './run/signals.js';
import { respell } from './spelling.js';
import { statusCommand } from './status/command.js';
import { USAGE_STATUS } from './values.js';

const { version } = createRequire(import.meta.url)('../package.json') as { version: string };

const HELP = `
A program calls init() and gets its rank's communicator:

  import { init } from '@tutti/core';
  const comm = await init();
  console.log(comm.rank, await comm.allReduce(comm.rank));
  await comm.close();

Start four ranks of it with:  tutti run -n 4 program.ts
Each command has examples:    tutti run --help`;

const program = new Command('tutti')
  .description('Collective communication for TypeScript: start ranks, watch and measure them, and check this machine.')
  .version(version)
  .enablePositionalOptions()
  .showHelpAfterError('Add --help for the options and examples.')
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : USAGE_STATUS))
  .addHelpText('after', HELP);
for (const define of [runCommand, statusCommand, benchCommand, doctorCommand]) define(program);

// The ranks that this command has killed could not remove their own.
process.on('exit', sweepStatusFiles);

try {
  const status = await restartForHeap([...ENDING, ...WARNING]);
  if (status === undefined) await program.parseAsync(respell(program, process.argv.slice(2)), { from: 'user' });
  else process.exitCode = status;
} catch (error) {
  if (!(error instanceof TuttiError)) throw error;
  console.error(`tutti: ${error.message}`);
  process.exitCode = error.code === 'ERR_INVALID_ARGUMENT' ? USAGE_STATUS : 1;
}
