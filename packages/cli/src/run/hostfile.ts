/** Reads a hostfile, in Open MPI's syntax (`name slots=4`) or in MPICH's (`name:4`). */
import { readFileSync } from 'node:fs';
import { TuttiError } from '@tutti/core';
import { choice, expandHome, integer, parseHost, SLOTS, type HostEntry, type Kind } from '@tutti/core/launcher';

const SLOT_KEYS = ['slots', 'cpu', 'count'] as const;
const MOST_KEYS = ['max_slots', 'slots_max', 'cpu_max', 'max_cpu', 'count_max', 'max_count'] as const;
const USER_KEYS = ['user', 'username'] as const;
/** MPICH's settings for its own binding of processes and choice of interface. They mean nothing here. */
const IGNORED_KEYS = ['binding', 'ifhn'] as const;
const KEY = choice([...SLOT_KEYS, ...MOST_KEYS, ...USER_KEYS, ...IGNORED_KEYS, 'port']);

const invalid = (message: string): TuttiError => new TuttiError('ERR_INVALID_ARGUMENT', message);

function parseLine(where: string, line: string): HostEntry {
  const [first, ...settings] = line
    .replace(/\s*=\s*/g, '=')
    .replace(/\s*:\s*(?=\d+(\s|$))/, ':')
    .split(/\s+/);
  const values = new Map<string, string>();
  for (const setting of settings) {
    const [, name, value] = /^([^=]+)=(.+)$/.exec(setting) ?? [];
    const key = KEY.read(name);
    if (key === undefined)
      throw invalid(
        `${where}: ${JSON.stringify(setting)} is no setting. Write one host on each line, as name slots=4 or name:4.`,
      );
    if (values.has(key)) throw invalid(`${where} gives ${key} twice.`);
    values.set(key, value);
  }
  const keyOf = (keys: readonly string[]): string => keys.find((key) => values.has(key)) ?? '';
  const numberOf = (key: string, kind: Kind<number>): number | undefined => {
    const value = kind.read(values.get(key));
    if (value !== undefined || !values.has(key)) return value;
    throw invalid(`${where}: ${key} must be ${kind.wanted}, but is ${JSON.stringify(values.get(key))}.`);
  };

  const user = values.get(keyOf(USER_KEYS));
  if (user !== undefined && first.includes('@')) throw invalid(`${where} gives the user twice.`);
  const host = parseHost(where, user === undefined ? first : `${user}@${first}`);
  if (SLOT_KEYS.filter((key) => values.has(key)).length + Number(host.slots !== undefined) > 1)
    throw invalid(`${where} gives the number of slots twice.`);
  const most = numberOf(keyOf(MOST_KEYS), integer(1));
  const slots = host.slots ?? numberOf(keyOf(SLOT_KEYS), SLOTS) ?? most;
  if (slots! > most!) throw invalid(`${where} has ${slots} slots, which is more than its max_slots.`);
  return { ...host, slots, port: numberOf('port', integer(1, 65_535)) };
}

export function parseHostfile(path: string, text: string): HostEntry[] {
  // A comment keeps its line ends, so that the lines after it keep their numbers.
  const settings = text.replace(/(#|\/\/).*|\/\*[^]*?\*\//g, (comment) => comment.replace(/[^\r\n]/g, ''));
  const lines = settings.split(/\r\n?|\n/).flatMap((whole, i) => {
    const [line, where] = [whole.trim(), `${path}, line ${i + 1}`];
    return line === '' ? [] : [{ line, where, entry: parseLine(where, line) }];
  });
  const entries = lines.map(({ entry }) => entry);
  // A file with `slots=` is Open MPI's, where a host that is named once and has no number gets a rank for each core.
  if (lines.some(({ line }) => /\bslots\s*=/i.test(line))) {
    const isNamedOnce = ({ name }: HostEntry): boolean => entries.filter((other) => other.name === name).length === 1;
    const bare = lines.find(({ entry }) => entry.slots === undefined && isNamedOnce(entry));
    if (bare !== undefined)
      throw invalid(`${bare.where}: ${bare.entry.name} has no slots=N, as other hosts have. Add that.`);
  }
  return entries;
}

export function readHostfile(typed: string): HostEntry[] {
  const path = expandHome(typed.trim(), '--hostfile');
  let text: string;
  try {
    text = readFileSync(path, 'utf8');
  } catch (error) {
    throw invalid(`the hostfile cannot be read: ${(error as Error).message}`);
  }
  if (text.includes('\0')) throw invalid(`the hostfile ${path} is not text in UTF-8. Save it as that.`);
  return parseHostfile(path, text);
}
