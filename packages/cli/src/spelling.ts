/** Commands and flags as people type them, rewritten as Commander knows them. */
import { choice } from '@tutti/core/launcher';
import type { Command, Option } from 'commander';

/** What mpirun, srun and torchrun call the number of ranks. */
const RANKS = /^(--?np|--ntasks|--nproc[-_]per[-_]node)(?:=|(?=\d)|$)/i;
/** What mpirun and mpiexec call the hosts, and the file of them. */
const HOSTS = /^(--?hosts?|-H)(?==|$)/;
const HOSTFILE = /^(--?(host|machine)file|-f)(?==|$)/;

/** The flag that a word names, with the value that is joined to it, if any. */
function flagIn(word: string, options: readonly Option[]): [Option | undefined, string | undefined] {
  const usual = word.replace(RANKS, '-n').replace(HOSTS, '--hosts').replace(HOSTFILE, '--hostfile');
  const [, name = '', value] = /^(--[^=]+|-[^-])(?:=?(.+))?$/s.exec(usual) ?? [];
  const option = options.find(({ short, long }) =>
    name.startsWith('--') ? choice([long!]).read(name) !== undefined : short === name,
  );
  return [option, value];
}

/**
 * Rewrites the arguments in Commander's spelling. Unknown words are left for Commander to refuse, and the words after a
 * script's name are left for the script.
 */
export function respell(program: Command, words: readonly string[]): string[] {
  if (words.length === 0) return [];
  const command = program.commands.find((one) => choice([one.name()]).read(words[0]) !== undefined);
  if (command === undefined) return words.map((word) => word.trim());
  const takesScript = command.registeredArguments.some(({ variadic }) => variadic);
  const spelt = [command.name()];
  for (let i = 1; i < words.length; i++) {
    const word = words[i].trim();
    // In a shell script with CR LF line ends, a trailing space leaves a word that is only a CR.
    if (word === '' && words[i] !== '') continue;
    if (word === '--' || (takesScript && !word.startsWith('-'))) return [...spelt, ...words.slice(i)];
    const [option, joined] = flagIn(word, command.options);
    if (option === undefined || (!option.required && joined !== undefined)) spelt.push(word);
    else if (!option.required) spelt.push(option.long!);
    else if (joined !== undefined) spelt.push(option.long!, joined);
    else {
      // The value is the next word, if there is one.
      i++;
      spelt.push(option.long!, ...words.slice(i, i + 1));
    }
  }
  return spelt;
}
