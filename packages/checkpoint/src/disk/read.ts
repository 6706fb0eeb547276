/** Reads blocks of a checkpoint's files, and checks each. Several reads are under way while the last one's blocks are checked. */
import { constants, open, type FileHandle } from 'node:fs/promises';
import { join } from 'node:path';
import { widthOf } from '../cells.js';
import { BLOCK_BYTES, blocksOf, checksumOf } from '../format/checksum.js';
import { lengthOfFile, type Part, type StoredArray, type StoredFile } from '../format/index-file.js';
import { Damage } from '../problem.js';
import type { Watch } from '../team.js';

/** Bytes of a file that have a checksum. `array` is absent for the header. */
export interface Extent {
  readonly file: string;
  readonly offset: number;
  readonly bytes: number;
  readonly checksum: string;
  readonly array?: string;
}

/** Cells `from` up to `to` of a part. */
export interface Block extends Extent {
  readonly part: Part;
  readonly from: number;
  readonly to: number;
}

export interface Request {
  readonly extent: Extent;
  /** Where to read it. Without this it goes to a staging buffer. */
  readonly out?: Uint8Array;
  /** Gets the bytes once they have been checked. They last until it returns. */
  readonly use?: (bytes: Uint8Array) => void;
}

const BATCH_BYTES = 4 * BLOCK_BYTES;
/** Systems take up to 1,024 buffers in one call. */
const BATCH_BUFFERS = 512;
const READS_AT_ONCE = 2;

export function blocksIn({ name, dtype }: StoredArray, part: Part): Block[] {
  const width = widthOf(dtype);
  return blocksOf(part, width).map(([from, to], i) => {
    const [offset, bytes] = [part.offset + from * width, (to - from) * width];
    return { file: part.file, offset, bytes, checksum: part.checksums[i], array: name, part, from, to };
  });
}

/** Joins requests for neighbouring bytes, so that many short arrays cost one read. */
function batchesOf(requests: readonly Request[]): Request[][] {
  const batches: Request[][] = [];
  let [start, end] = [NaN, NaN];
  for (const request of requests.toSorted((a, b) => a.extent.offset - b.extent.offset)) {
    const { offset, bytes } = request.extent;
    if (offset !== end || end + bytes - start > BATCH_BYTES || batches.at(-1)!.length === BATCH_BUFFERS) {
      batches.push([]);
      start = offset;
    }
    batches.at(-1)!.push(request);
    end = offset + bytes;
  }
  return batches;
}

async function fill(file: FileHandle, path: string, position: number, outs: Uint8Array[], watch: Watch): Promise<void> {
  for (let left = outs; left.length > 0;) {
    let { bytesRead } = await watch(file.readv(left, position));
    if (bytesRead === 0) throw new Damage(path, `has been cut short, at byte ${position}`);
    position += bytesRead;
    left = left.flatMap((out) => {
      const filled = Math.min(bytesRead, out.length);
      bytesRead -= filled;
      return filled === out.length ? [] : [out.subarray(filled)];
    });
  }
}

/** Takes batches until there are none left. Several of these run at once, on one iterator. */
async function readBatches(file: FileHandle, path: string, batches: Iterable<Request[]>, watch: Watch): Promise<void> {
  let staging = new Uint8Array(0);
  for (const batch of batches) {
    const start = batch[0].extent.offset;
    const last = batch.at(-1)!.extent;
    const length = last.offset + last.bytes - start;
    if (staging.length < length && batch.some(({ out }) => out === undefined))
      staging = Buffer.allocUnsafeSlow(Math.max(length, 2 * staging.length));
    const outs = batch.map(
      ({ extent: { offset, bytes }, out }) => out ?? staging.subarray(offset - start, offset - start + bytes),
    );
    await fill(file, path, start, outs, watch);
    for (const [i, { extent, use }] of batch.entries()) {
      if (checksumOf(outs[i]) !== extent.checksum) {
        const what = extent.array === undefined ? 'its header' : `\`${extent.array}\` at byte ${extent.offset}`;
        throw new Damage(path, `has been altered: the checksum of ${what} is wrong`);
      }
      use?.(outs[i]);
    }
  }
}

export async function read(checkpoint: string, requests: readonly Request[], watch: Watch): Promise<void> {
  const byFile = new Map<string, Request[]>();
  for (const request of requests) {
    const { file } = request.extent;
    if (!byFile.has(file)) byFile.set(file, []);
    byFile.get(file)!.push(request);
  }
  for (const [name, own] of byFile) {
    const path = join(checkpoint, name);
    const file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW);
    try {
      const batches = batchesOf(own).values();
      await Promise.all(Array.from({ length: READS_AT_ONCE }, () => readBatches(file, path, batches, watch)));
    } finally {
      await watch(file.close());
    }
  }
}

/** Checks that files are there, and their lengths and headers. */
export async function checkFiles(checkpoint: string, files: readonly StoredFile[], watch: Watch): Promise<void> {
  for (const { name, bytes, headerBytes, headerChecksum } of files) {
    const path = join(checkpoint, name);
    const length = await watch(lengthOfFile(path));
    if (length !== bytes)
      throw new Damage(
        path,
        `has been ${length < bytes ? 'cut short' : 'altered'}: it has ${length} bytes, and not ${bytes}`,
      );
    await read(
      checkpoint,
      [{ extent: { file: name, offset: 0, bytes: headerBytes, checksum: headerChecksum } }],
      watch,
    );
  }
}
