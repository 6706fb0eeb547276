/** `loadCheckpoint`. Rank 0 chooses the checkpoint, and each rank reads its index and the blocks that it needs. */
import { basename, dirname, join } from 'node:path';
import type { Communicator, WaitOptions } from '@tutti/core';
import { checkOptions, invalid, reasonOf, runSideCall, show } from '@tutti/core/checkpointing';
import { exists, isCheckpointName, list } from './disk/folder.js';
import { findNewest, remember } from './disk/ownership.js';
import { blocksIn, checkFiles, read } from './disk/read.js';
import { fetchCells } from './fetch.js';
import { Decoder } from './format/decode.js';
import { fileNameOf, readIndex, type Index } from './format/index-file.js';
import { DISK_OPTIONS, diskTimeoutOf, folderOf, type DiskOptions } from './options.js';
import { Problem } from './problem.js';
import { targetsOf, type Target } from './targets.js';
import { kindOf, Team } from './team.js';

/** The options of `loadCheckpoint`. */
export interface LoadOptions extends DiskOptions, WaitOptions {
  /** Fields of the state that are not loaded, such as a `perRank` one on another number of ranks. */
  omit?: readonly string[];
}

const KNOWN = new Set(['omit', ...DISK_OPTIONS]);
/** A job that is still saving may delete a checkpoint while this one reads it. The load then starts again, this often at most. */
const MOST_TRIES = 5;

/** The checkpoint to load, as a path from `folder`. It is '.' if that is itself a checkpoint, perhaps under another name. */
async function choose(folder: string): Promise<string | undefined> {
  const newest = (await list(folder)).at(0);
  if (newest !== undefined) return newest.name;
  return isCheckpointName(basename(folder)) || (await exists(join(folder, fileNameOf(0)))) ? '.' : undefined;
}

const ownFiles = ({ rank, size }: Team, { files }: Index): Index['files'] => files.filter((_, i) => i % size === rank);

/** Reads the index, and checks that all ranks see the same one, and that its files are there. */
async function openCheckpoint(team: Team, checkpoint: string): Promise<Index> {
  await team.checkCommonFolder(await team.each(() => exists(checkpoint)));
  const index = await team.each(() => readIndex(checkpoint));
  await team.checkCommonFolder(index.id);
  await team.each((watch) => checkFiles(checkpoint, ownFiles(team, index), watch));
  return index;
}

/** Reads all of a checkpoint, to see that it is whole. */
async function isWhole(team: Team, checkpoint: string): Promise<boolean> {
  try {
    const index = await openCheckpoint(team, checkpoint);
    const files = new Set(ownFiles(team, index).map(({ name }) => name));
    const blocks = index.arrays.flatMap((array) =>
      array.parts.flatMap((part) => (files.has(part.file) ? blocksIn(array, part) : [])),
    );
    await team.each((watch) =>
      read(
        checkpoint,
        blocks.map((extent) => ({ extent })),
        watch,
      ),
    );
    return true;
  } catch (error) {
    if (team.survives(error)) return false;
    throw error;
  }
}

/** Adds the newest whole checkpoint to the error for a damaged one. Loading that unasked would hide that work has been lost. */
async function withAdvice(team: Team, damaged: string, error: unknown): Promise<Error> {
  const folder = dirname(damaged);
  let advice = `There is no whole checkpoint in ${folder}.`;
  for (const { name } of await team.first(() => list(folder))) {
    const other = join(folder, name);
    if (other === damaged || !(await isWhole(team, other))) continue;
    advice = `The newest whole checkpoint is ${other}. To go back to it, pass that path to loadCheckpoint, or remove the newer ones.`;
    break;
  }
  const reason = reasonOf(error).replace(`${team.settings.where}: `, '');
  return team.error(new Problem(`${reason} ${advice}`, 'damage'));
}

async function loadFrom(
  team: Team,
  checkpoint: string,
  targets: readonly Target[],
  omit: readonly string[],
): Promise<unknown> {
  const { rank, size } = team;
  const index = await openCheckpoint(team, checkpoint);
  const shards = targets.filter(({ isSharded }) => isSharded);
  const all = await team.allGather(new Map(shards.map(({ name, array }) => [name, array.length])));
  const shardLengths = new Map(shards.map(({ name }) => [name, all.map((lengths) => lengths.get(name) ?? 0)]));
  const decoder = await team.each(() => new Decoder(index, { rank, size, targets, shardLengths, omit }));
  await fetchCells(team, checkpoint, decoder.needs);
  return decoder.finish();
}

/** Loads the newest checkpoint of the team's folder, if there is one. */
export async function load(
  team: Team,
  targets: readonly Target[] = [],
  omit: readonly string[] = [],
): Promise<{ state: unknown } | undefined> {
  const { folder } = team.settings;
  await Promise.all(targets.flatMap(({ part }) => part?.finishAccesses?.() ?? []));
  for (let tries = 1; ; tries++) {
    const chosen = await team.first(() => choose(folder));
    if (chosen === undefined) {
      await team.checkCommonFolder(await team.each(async () => team.rank > 0 && (await choose(folder)) !== undefined));
      return undefined;
    }
    const checkpoint = join(folder, chosen);
    // A job that asks for an older checkpoint has chosen to go on from it, and so may save on top of the newest too.
    const parent = dirname(checkpoint);
    const newest = await team.first(() => findNewest(parent));
    try {
      const state = await loadFrom(team, checkpoint, targets, omit);
      const isSeen = chosen === '.' ? isCheckpointName(basename(folder)) : chosen === newest?.name;
      if (newest !== undefined && isSeen) await team.each(() => remember(parent, newest));
      return { state };
    } catch (error) {
      if (!team.survives(error)) throw error;
      if (chosen !== '.' && tries < MOST_TRIES && !(await team.first(() => exists(checkpoint)))) continue;
      throw kindOf(error) === 'damage' ? await withAdvice(team, checkpoint, error) : error;
    }
  }
}

/**
 * Loads the newest checkpoint in `folder`, or the one checkpoint that the path names. It resolves to the state, or to
 * `undefined` if the folder has none. Every rank must call it. `into` has the grids and distributed arrays to fill, under
 * the keys that they were saved with. It may have typed arrays too, which saves making new ones.
 */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- as with JSON.parse, only the caller knows what was stored
export async function loadCheckpoint<State = Record<string, any>>(
  comm: Communicator,
  folder: string | URL,
  into?: object,
  options?: LoadOptions,
): Promise<State | undefined> {
  const where = 'loadCheckpoint';
  const given = checkOptions(where, options, KNOWN);
  const settings = { where, folder: folderOf(where, folder), diskTimeoutMs: diskTimeoutOf(where, given.diskTimeoutMs) };
  const { omit = [] } = given;
  if (!Array.isArray(omit) || !omit.every((key) => typeof key === 'string'))
    throw invalid(`${where}: \`omit\` must be an Array of the names of fields, but is ${show(omit)}.`);
  const targets = targetsOf(where, into);
  const recipe = { name: where, signature: '', writes: targets.map(({ array }) => array) };
  const found = await runSideCall(comm, recipe, given, (side, timeoutMs) =>
    load(new Team(settings, side, timeoutMs), targets, omit),
  );
  return found?.state as State | undefined;
}
