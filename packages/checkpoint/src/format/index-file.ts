/** `index.json`, which says what a checkpoint holds and where. docs/contributing/checkpoint-format.md describes it. */
import { lstat, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { DType } from '@tutti/core';
import { reasonOf, show, TYPES } from '@tutti/core/checkpointing';
import { countOf, widthOf, type Box } from '../cells.js';
import { Damage, hasCode, Problem } from '../problem.js';
import { BLOCK_BYTES, checksumOf } from './checksum.js';
import type { Graph } from './graph.js';

export const INDEX = 'index.json';
const FORMAT = 'tutti-checkpoint';
const VERSION = 1;

export const fileNameOf = (rank: number): string => `rank-${rank}.safetensors`;
export const isFileName = (name: string): boolean => /^rank-\d+\.safetensors$/.test(name);

export interface StoredFile {
  readonly name: string;
  readonly bytes: number;
  readonly headerBytes: number;
  readonly headerChecksum: string;
}

/** The cells of an array that one file holds, as a tensor of the array's name that starts at byte `offset`. */
export interface Part extends Box {
  readonly file: string;
  readonly offset: number;
  readonly checksums: readonly string[];
}

export interface StoredArray {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly parts: readonly Part[];
}

/** Who saved a checkpoint. `ownership.ts` explains the fields. */
export interface Origin {
  readonly id: string;
  readonly run: string;
  readonly series: string;
  readonly job: string;
}

export interface Index extends Origin {
  readonly savedAt: string;
  /** One for each rank that saved it, as `perRank` is. */
  readonly files: readonly StoredFile[];
  readonly arrays: readonly StoredArray[];
  readonly state: Graph;
  readonly perRank: readonly Graph[];
}

export function textOfIndex(index: Index): string {
  const text = JSON.stringify({ format: FORMAT, version: VERSION, ...index });
  return `${text.slice(0, -1)},"checksum":"${checksumOf(text)}"}\n`;
}

/** The length of a checkpoint's file. A link could lead anywhere, and reading a pipe could hang, so both are refused. */
export async function lengthOfFile(path: string): Promise<number> {
  const stats = await lstat(path).catch((error: unknown) => {
    throw hasCode(error, 'ENOENT', 'ENOTDIR') ? new Damage(path, 'is missing') : error;
  });
  if (stats.isSymbolicLink()) throw new Damage(path, 'is a symbolic link, which may lead outside the checkpoint');
  if (!stats.isFile()) throw new Damage(path, 'is not a file');
  return stats.size;
}

function checkFileNames(path: string, { files, arrays }: Index): void {
  const names = [...files.map(({ name }) => name), ...arrays.flatMap(({ parts }) => parts.map(({ file }) => file))];
  for (const name of names)
    if (typeof name !== 'string' || !isFileName(name))
      throw new Damage(path, `names ${show(name)}, which is not a rank's file in the checkpoint's own folder`);
}

/** Without this, an index that leaves some cells out would load them as zeros. */
function checkParts(path: string, { files, arrays }: Index): void {
  const names = new Set(files.map(({ name }) => name));
  for (const array of arrays) {
    const fits = (part: Part): boolean =>
      names.has(part.file) &&
      part.checksums.length === Math.ceil((countOf(part) * widthOf(array.dtype)) / BLOCK_BYTES) &&
      part.step.every((step) => Number.isSafeInteger(step) && step > 0);
    const cells = array.parts.reduce((sum, part) => sum + countOf(part), 0);
    if (!Object.hasOwn(TYPES, array.dtype) || cells !== countOf(array) || !array.parts.every(fits))
      throw new Damage(path, `does not describe all of \`${array.name}\``);
  }
}

function parse(path: string, text: string): Index {
  const { checksum, ...body } = JSON.parse(text) as Index & Record<string, unknown>;
  if (body.format !== FORMAT) throw new Damage(path, "is not the index of a checkpoint of Tutti's");
  if (body.version !== VERSION)
    throw new Damage(
      path,
      `has version ${show(body.version)} of the format, and this @tutti/checkpoint reads version ${VERSION}. ` +
        'Use the release that saved it, or a later one',
    );
  checkFileNames(path, body);
  if (checksum !== checksumOf(JSON.stringify(body))) throw new Damage(path, 'has been altered: its checksum is wrong');
  checkParts(path, body);
  return body;
}

/** Throws `Damage` unless the index of the checkpoint at `checkpoint` is whole. */
export async function readIndex(checkpoint: string): Promise<Index> {
  const path = join(checkpoint, INDEX);
  await lengthOfFile(path);
  const text = await readFile(path, 'utf8');
  try {
    return parse(path, text);
  } catch (cause) {
    throw cause instanceof Problem ? cause : new Damage(path, `has been cut short or altered: ${reasonOf(cause)}`);
  }
}

/** As `readIndex`, but gives nothing for a damaged one. */
export async function readIndexIfWhole(checkpoint: string): Promise<Index | undefined> {
  return readIndex(checkpoint).catch((error: unknown) => {
    if (error instanceof Damage) return undefined;
    throw error;
  });
}
