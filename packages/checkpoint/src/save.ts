/** `saveCheckpoint`. Each rank writes a file of its own into a draft. Rank 0 then adds the index, and publishes the draft. */
import { randomUUID } from 'node:crypto';
import { basename, join } from 'node:path';
import type { Communicator, WaitOptions } from '@tutti/core';
import { checkOptions, invalid, reasonOf, runSideCall, show, warn } from '@tutti/core/checkpointing';
import { checkpointNameOf, discard, exists, makeDraft, prune, publish, remove } from './disk/folder.js';
import {
  anotherJob,
  defaultJobName,
  findNewest,
  isKnown,
  ownRuns,
  remember,
  RUN,
  type Newest,
} from './disk/ownership.js';
import { writeFile } from './disk/write.js';
import { checksumOf } from './format/checksum.js';
import type { Graph } from './format/graph.js';
import {
  fileNameOf,
  INDEX,
  textOfIndex,
  type Origin,
  type Part,
  type StoredArray,
  type StoredFile,
} from './format/index-file.js';
import { inFileOrder, layOut } from './format/safetensors.js';
import { DISK_OPTIONS, diskTimeoutOf, folderOf, keepOf, type DiskOptions } from './options.js';
import { Problem } from './problem.js';
import { Snapshot, type Share } from './snapshot.js';
import { Team, waitAtMost, type Watch } from './team.js';

/** The options of `saveCheckpoint`. */
export interface SaveOptions extends DiskOptions, WaitOptions {
  /** How many of the newest checkpoints stay in the folder. The default is 2, and `Infinity` keeps all. */
  keep?: number;
}

/** What a rank has written, for the index. Each of its arrays has the one part that is in its file. */
interface Written {
  readonly file: StoredFile;
  readonly arrays: readonly StoredArray[];
  readonly own: Graph;
}

const KNOWN = new Set(['keep', ...DISK_OPTIONS]);
/** After the communicator has failed, the error waits no longer than this for the draft to be deleted. */
const CLEAN_UP_MS = 1000;

async function writeShares(draft: string, rank: number, shares: Share[], watch: Watch): Promise<Omit<Written, 'own'>> {
  const tensors = inFileOrder(shares);
  const { header, offsets, bytes } = layOut(tensors);
  const file = fileNameOf(rank);
  await writeFile(join(draft, file), header, tensors, watch);
  return {
    file: { name: file, bytes, headerBytes: header.length, headerChecksum: checksumOf(header) },
    arrays: tensors.map(({ name, dtype, wholeShape, box, checksums }, i) => ({
      name,
      dtype,
      shape: wholeShape,
      parts: [{ file, offset: offsets[i], ...box, checksums }],
    })),
  };
}

function indexOf(origin: Origin, state: Graph, all: readonly Written[]): Uint8Array {
  const arrays = new Map<string, StoredArray & { parts: Part[] }>();
  for (const array of all.flatMap((written) => written.arrays)) {
    if (!arrays.has(array.name)) arrays.set(array.name, { ...array, parts: [] });
    arrays.get(array.name)!.parts.push(...array.parts);
  }
  const [files, perRank] = [all.map(({ file }) => file), all.map(({ own }) => own)];
  const savedAt = new Date().toISOString();
  return Buffer.from(textOfIndex({ ...origin, savedAt, files, arrays: [...arrays.values()], state, perRank }));
}

/** Finds the folder's newest checkpoint, and throws if it is not this job's to save on top of. */
async function findOwnNewest(team: Team): Promise<Newest | undefined> {
  const { folder } = team.settings;
  const newest = await team.first(() => findNewest(folder));
  if (newest === undefined) return undefined;
  if ((await team.allGather(await team.each(() => isKnown(folder, newest)))).includes(true)) return newest;
  throw team.error(anotherJob(folder, newest));
}

/** Deletes the draft of a save that has failed, and throws the error that best says why it did. */
async function abandon(team: Team, draft: string, { id }: Origin, error: unknown): Promise<never> {
  const { folder } = team.settings;
  if (!team.survives(error)) {
    // The draft may be in the middle of being published, so it is renamed first. What this leaves is deleted by the next save.
    const discarding = team.rank === 0 ? discard(folder, basename(draft), (request) => request) : Promise.resolve();
    await waitAtMost(
      discarding.catch(() => undefined),
      CLEAN_UP_MS,
    );
    throw error;
  }
  const wasThere = await team.first(async (watch) => {
    const isThere = await exists(draft);
    await remove(draft, watch).catch(() => false);
    return isThere;
  });
  const newest = await findOwnNewest(team);
  if (wasThere || newest?.origin?.id === id) throw error;
  throw team.error(
    new Problem(
      `another job is saving to ${folder} too, and has removed this one's files. Give each job its own folder.`,
    ),
  );
}

/** Saves a snapshot, and resolves to the checkpoint's path. */
export async function save(team: Team, snapshot: Snapshot, keep: number, job?: string): Promise<string> {
  const { where, folder } = team.settings;
  const shares = await snapshot.shareOut(team);
  const before = await findOwnNewest(team);
  const number = (before?.number ?? 0) + 1;
  const { draftName, origin } = await team.first(async (watch) => {
    const id = randomUUID();
    const ownName = before?.origin && ownRuns.has(before.origin.run) ? before.origin.job : defaultJobName(folder);
    const made: Origin = { id, run: RUN, series: before?.origin?.series ?? id, job: job ?? ownName };
    return { draftName: await makeDraft(folder, number, watch), origin: made };
  });
  ownRuns.add(origin.run);
  const draft = join(folder, draftName);
  const name = checkpointNameOf(number);
  try {
    await team.checkCommonFolder(await team.each(() => exists(draft)));
    const written = await team.each((watch) => writeShares(draft, team.rank, shares, watch));
    const all = await team.gather({ ...written, own: snapshot.encoded.own });
    await team.first(async (watch) => {
      await writeFile(join(draft, INDEX), indexOf(origin, snapshot.encoded.common, all!), [], watch);
      // Another job may have got so far ahead that this number is free again.
      const newest = await findNewest(folder);
      if (newest !== undefined && newest.number >= number)
        throw new Problem(`${join(folder, newest.name)} was saved meanwhile.`);
      await publish(folder, draftName, name, watch);
    });
  } catch (error) {
    await abandon(team, draft, origin, error);
  }
  await team.each(async (watch) => {
    await remember(folder, { name, number, origin });
    if (team.rank !== 0) return;
    await prune(folder, origin.series, keep, watch).catch((error: unknown) => {
      if (team.comm?.error === undefined)
        warn(`${where}: ${name} is saved, but older ones in ${folder} could not be deleted: ${reasonOf(error)}`);
    });
  });
  return join(folder, name);
}

/**
 * Saves `state` as the newest checkpoint in `folder`, and resolves to its path once it is on disk. Every rank must call it.
 * Fields must be the same on all ranks, unless they are `sharded`, `perRank`, grids or distributed arrays. The state's
 * arrays are not copied, and are busy until the promise settles.
 */
export async function saveCheckpoint(
  comm: Communicator,
  folder: string | URL,
  state: object,
  options?: SaveOptions,
): Promise<string> {
  const where = 'saveCheckpoint';
  const given = checkOptions(where, options, KNOWN);
  const settings = { where, folder: folderOf(where, folder), diskTimeoutMs: diskTimeoutOf(where, given.diskTimeoutMs) };
  const keep = keepOf(where, given.keep);
  if (typeof state !== 'object' || state === null)
    throw invalid(`${where}: \`state\` must be an object, but is ${show(state)}.`);
  const snapshot = new Snapshot(where, state, comm?.rank);
  const recipe = { name: where, signature: `keep ${keep}`, reads: snapshot.encoded.reads };
  return runSideCall(comm, recipe, given, (side, timeoutMs) =>
    save(new Team(settings, side, timeoutMs), snapshot, keep),
  );
}
