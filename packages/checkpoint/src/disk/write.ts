/**
 * Writes one rank's safetensors file. Blocks are copied to a staging buffer and checked there, so the file holds exactly the
 * bytes that its checksums are of, whatever the program does to its arrays. One buffer is filled while the other is written.
 */
import { open, type FileHandle } from 'node:fs/promises';
import { pack, type Stored } from '../cells.js';
import { BLOCK_BYTES, blocksOf, checksumOf } from '../format/checksum.js';
import { Problem } from '../problem.js';
import type { Watch } from '../team.js';

/** Cells to write, with the checksums that they had when the save began. */
export interface Source {
  readonly name: string;
  readonly cells: Stored;
  readonly checksums: readonly string[];
}

const STAGING_BYTES = 2 * BLOCK_BYTES;
/** A flush starts after this many bytes, so that the disk works during the copying and not only after it. */
const FLUSH_BYTES = 32 * BLOCK_BYTES;
/** Writing waits when it is this far ahead of the flushes. So no flush takes long, and progress shows on a slow disk. */
const MOST_UNFLUSHED_BYTES = 256 * BLOCK_BYTES;

/** The request's error is thrown when it is awaited, which may be much later. */
function inBackground(request: Promise<void>): Promise<void> {
  request.catch(() => undefined);
  return request;
}

class Appender {
  private length = 0;
  private writing: Promise<void> | undefined;
  private flushing: Promise<void> | undefined;
  private isFlushing = false;
  private lengthAtFlush = 0;

  constructor(
    private readonly file: FileHandle,
    private readonly watch: Watch,
  ) {}

  /** Resolves once the previous bytes are written. These must be left alone until the next call has resolved. */
  async append(bytes: Uint8Array): Promise<void> {
    await this.writing;
    const unflushed = this.length - this.lengthAtFlush;
    if (unflushed >= (this.isFlushing ? MOST_UNFLUSHED_BYTES : FLUSH_BYTES)) {
      await this.flushing;
      this.flushing = inBackground(this.flush());
    }
    this.writing = inBackground(this.write(bytes));
  }

  async finish(): Promise<void> {
    await this.writing;
    await Promise.all([this.flushing, this.watch(this.file.sync())]);
  }

  /** A disk that fills takes fewer bytes than it is given, and reports the error only at the next write. */
  private async write(bytes: Uint8Array): Promise<void> {
    for (let at = 0; at < bytes.length;) {
      const { bytesWritten } = await this.watch(this.file.write(bytes, at, bytes.length - at, this.length));
      at += bytesWritten;
      this.length += bytesWritten;
    }
  }

  private async flush(): Promise<void> {
    this.isFlushing = true;
    this.lengthAtFlush = this.length;
    await this.watch(this.file.datasync());
    this.isFlushing = false;
  }
}

function changed(name: string): Problem {
  const message = `\`${name}\` changed while it was being saved, so nothing was saved. Await the save before you change, resize or transfer its arrays.`;
  return new Problem(message, undefined, 'ERR_BUFFER_BUSY');
}

function stage({ name, cells }: Source, from: number, to: number, out: Uint8Array): Uint8Array {
  try {
    return pack(cells, from, to, out);
  } catch {
    // No view can be made of a buffer that has been transferred or shrunk.
    throw changed(name);
  }
}

async function appendAll(appender: Appender, sources: readonly Source[]): Promise<void> {
  let [staging, spare] = [Buffer.allocUnsafeSlow(STAGING_BYTES), Buffer.allocUnsafeSlow(STAGING_BYTES)];
  let filled = 0;
  for (const source of sources) {
    const { width } = source.cells;
    for (const [i, [from, to]] of blocksOf(source.cells, width).entries()) {
      if (filled + (to - from) * width > STAGING_BYTES) {
        await appender.append(staging.subarray(0, filled));
        [staging, spare] = [spare, staging];
        filled = 0;
      }
      const block = stage(source, from, to, staging.subarray(filled));
      if (checksumOf(block) !== source.checksums[i]) throw changed(source.name);
      filled += block.length;
    }
  }
  await appender.append(staging.subarray(0, filled));
}

/** Writes a new file of `header` and then the cells of `sources`, and resolves once it is on disk. */
export async function writeFile(
  path: string,
  header: Uint8Array,
  sources: readonly Source[],
  watch: Watch,
): Promise<void> {
  const file = await open(path, 'wx');
  try {
    const appender = new Appender(file, watch);
    await appender.append(header);
    if (sources.length > 0) await appendAll(appender, sources);
    await appender.finish();
  } finally {
    await file.close();
  }
}
