/**
 * Whose folder it is. There is no lock, which a killed job would leave behind. Instead a job may add a checkpoint only on top
 * of one that it has saved or loaded itself. An index has four fields for this:
 *
 * - `id` is unique to the checkpoint.
 * - `run` is unique to the thread that was rank 0. The job knows its own checkpoints by it, even one whose save was cut short
 *   just after the rename.
 * - `series` is inherited from the checkpoint before. Pruning stays within it.
 * - `job` is a name that stays the same when a command is run again. `elastic` loads without being asked, so it compares that.
 */
import { randomUUID } from 'node:crypto';
import { realpath } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { checksumOf } from '../format/checksum.js';
import { readIndexIfWhole, type Origin } from '../format/index-file.js';
import { Problem } from '../problem.js';
import { list } from './folder.js';

/** The newest checkpoint of a folder. It has no origin if its index is damaged. */
export interface Newest {
  readonly name: string;
  readonly number: number;
  readonly origin: Origin | undefined;
}

export const RUN = randomUUID();
/** The runs that this thread has been a rank of. */
export const ownRuns = new Set<string>([RUN]);
/** For each folder, its newest checkpoint when this thread last saved or loaded there. */
const known = new Map<string, Newest>();

const keyOf = (folder: string): Promise<string> => realpath(folder).catch(() => folder);

export const originOf = ({ id, run, series, job }: Origin): Origin => ({ id, run, series, job });

export async function findNewest(folder: string): Promise<Newest | undefined> {
  const newest = (await list(folder)).at(0);
  if (newest === undefined) return undefined;
  const index = await readIndexIfWhole(join(folder, newest.name));
  return { name: newest.name, number: newest.number, origin: index && originOf(index) };
}

export async function remember(folder: string, newest: Newest): Promise<void> {
  known.set(await keyOf(folder), newest);
}

/** Whether this thread may save on top of `newest`. It is enough for one rank that it may. */
export async function isKnown(folder: string, { number, origin }: Newest): Promise<boolean> {
  const last = known.get(await keyOf(folder));
  if (origin === undefined) return last?.number === number;
  return ownRuns.has(origin.run) || last?.origin?.id === origin.id;
}

export function anotherJob(folder: string, { name }: Newest): Problem {
  const message =
    `${join(folder, name)} is another job's: this one has neither saved nor loaded it. ` +
    'To go on from it, load it first. Otherwise give each job its own folder, or remove this one.';
  return new Problem(message, 'another job');
}

/** The script is named from the folder, so that both can move together. Arguments may hold secrets, so only their hash is kept. */
export function defaultJobName(folder: string): string {
  const [script = '', ...args] = process.argv.slice(1);
  return process.env.TUTTI_JOB_ID || `${relative(folder, script)} ${checksumOf(JSON.stringify(args)).slice(0, 8)}`;
}
