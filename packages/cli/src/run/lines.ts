const NEWLINE = 0x0a;
/** A rank that writes this much without a newline is not writing lines, and gets passed on as it is. */
const LONGEST_LINE_BYTES = 16 * 1024 * 1024;

/** One of the command's streams, which ranks share a whole line at a time. It moves bytes, and decodes nothing. */
export class Lines {
  private readonly unfinished = new Map<number, { chunks: Uint8Array[]; length: number }>();
  /** The rank whose last line went out without its newline. */
  private open: number | undefined;

  constructor(
    private readonly write: (bytes: Uint8Array) => void,
    private readonly tagged: boolean,
  ) {}

  add(rank: number, bytes: Uint8Array): void {
    const end = bytes.lastIndexOf(NEWLINE) + 1;
    if (end > 0) {
      this.hold(rank, bytes.subarray(0, end));
      this.flush(rank);
    }
    if (this.hold(rank, bytes.subarray(end)) > LONGEST_LINE_BYTES) this.flush(rank);
  }

  /** Passes on what a rank has written, whether or not it ends a line. */
  flush(rank: number): void {
    const held = Buffer.concat(this.unfinished.get(rank)?.chunks ?? []);
    this.unfinished.delete(rank);
    if (held.length === 0) return;
    if (this.open !== rank) this.endLine();
    // Latin-1 maps every byte to a character and back.
    const starts = this.open === rank ? /(?<=\n)(?=[^])/g : /(?<=^|\n)(?=[^])/g;
    this.write(this.tagged ? Buffer.from(held.toString('latin1').replace(starts, `[${rank}] `), 'latin1') : held);
    this.open = held.at(-1) === NEWLINE ? undefined : rank;
  }

  /** Keeps what comes next off a line that a rank left unfinished. */
  endLine(): void {
    if (this.open !== undefined) this.write(Uint8Array.of(NEWLINE));
    this.open = undefined;
  }

  private hold(rank: number, bytes: Uint8Array): number {
    const held = this.unfinished.get(rank) ?? { chunks: [], length: 0 };
    if (bytes.length > 0) held.chunks.push(bytes);
    this.unfinished.set(rank, held);
    return (held.length += bytes.length);
  }
}
