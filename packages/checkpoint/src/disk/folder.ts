/**
 * A folder of checkpoints. Each is written as a draft, under a name that no reader looks at, and is renamed only when all of
 * it is on disk. An old one is renamed before it is deleted. So whatever has a checkpoint's name is whole, whenever the job dies.
 */
import { randomUUID } from 'node:crypto';
import { mkdir, open, readdir, rename, rmdir, stat, unlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { INDEX, isFileName, readIndexIfWhole } from '../format/index-file.js';
import { hasCode } from '../problem.js';
import type { Watch } from '../team.js';

const CHECKPOINT = /^checkpoint-(\d{6,15})$/;
const LEFTOVER = /^\.(?:saving-(\d+)|removing)-[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

export interface Listed {
  readonly name: string;
  readonly number: number;
  /** False for a link, which the user has made. */
  readonly isFolder: boolean;
}

export const checkpointNameOf = (number: number): string => `checkpoint-${String(number).padStart(6, '0')}`;
export const isCheckpointName = (name: string): boolean => CHECKPOINT.test(name);

function unlessGone<T>(request: Promise<T>): Promise<T | undefined> {
  return request.catch((error: unknown) => {
    if (hasCode(error, 'ENOENT')) return undefined;
    throw error;
  });
}

export const exists = async (path: string): Promise<boolean> => (await unlessGone(stat(path))) !== undefined;

/** The checkpoints in a folder, newest first. */
export async function list(folder: string): Promise<Listed[]> {
  const entries = (await unlessGone(readdir(folder, { withFileTypes: true }))) ?? [];
  return entries
    .filter(({ name }) => isCheckpointName(name))
    .map((entry) => ({
      name: entry.name,
      number: Number(CHECKPOINT.exec(entry.name)![1]),
      isFolder: entry.isDirectory(),
    }))
    .sort((a, b) => b.number - a.number);
}

/** Puts a folder's list of names on disk. Windows and some network file systems have no such call. */
export async function syncFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return;
  const folder = await open(path, 'r');
  try {
    await folder.sync();
  } catch (error) {
    if (!hasCode(error, 'EINVAL', 'ENOTSUP')) throw error;
  } finally {
    await folder.close();
  }
}

/** Deletes the files that Tutti writes in a checkpoint, and the folder if it holds nothing else. Resolves to whether it did. */
export async function remove(path: string, watch: Watch): Promise<boolean> {
  const names = (await unlessGone(readdir(path))) ?? [];
  const own = names.filter((name) => name === INDEX || isFileName(name));
  for (const name of own) await watch(unlessGone(unlink(join(path, name))));
  try {
    await unlessGone(rmdir(path));
    return true;
  } catch (error) {
    if (hasCode(error, 'ENOTEMPTY', 'EEXIST')) return false;
    throw error;
  }
}

/** The rename comes first, so that no reader finds half a checkpoint, and no other job can still publish half a draft. */
export async function discard(folder: string, name: string, watch: Watch): Promise<void> {
  const doomed = join(folder, `.removing-${randomUUID()}`);
  await watch(unlessGone(rename(join(folder, name), doomed)));
  // What the user has put in a checkpoint stays where it was.
  if (!(await remove(doomed, watch)) && isCheckpointName(name)) await rename(doomed, join(folder, name));
}

/**
 * Makes an empty draft of checkpoint `number`, and returns its name. What killed saves have left is deleted first, since it
 * may be filling the disk. A draft of a later number is that of a job which has got ahead, and must not fail because of this one.
 */
export async function makeDraft(folder: string, number: number, watch: Watch): Promise<string> {
  const topmost = await watch(mkdir(folder, { recursive: true }));
  if (topmost !== undefined)
    for (let made = folder; made.length >= topmost.length; made = dirname(made)) await watch(syncFolder(dirname(made)));
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    const leftover = entry.isDirectory() ? LEFTOVER.exec(entry.name) : null;
    if (leftover !== null && Number(leftover[1] ?? 0) <= number) await discard(folder, entry.name, watch);
  }
  const draft = `.saving-${number}-${randomUUID()}`;
  await watch(mkdir(join(folder, draft)));
  return draft;
}

/** Gives a draft the name of a checkpoint. A rename never replaces a folder that has files, so of two jobs only one succeeds. */
export async function publish(folder: string, draft: string, name: string, watch: Watch): Promise<void> {
  await watch(syncFolder(join(folder, draft)));
  await rename(join(folder, draft), join(folder, name));
  await watch(syncFolder(folder));
}

/** Deletes all but the newest `keep` checkpoints of a series. Whatever cannot be shown to belong to it is left alone. */
export async function prune(folder: string, series: string, keep: number, watch: Watch): Promise<void> {
  const all = await list(folder);
  if (all.length <= keep) return;
  let kept = 0;
  for (const { name, isFolder } of all) {
    const index = isFolder ? await watch(readIndexIfWhole(join(folder, name))) : undefined;
    if (index?.series === series && ++kept > keep) await discard(folder, name, watch);
  }
}
