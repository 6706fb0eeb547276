import type { Writable } from 'node:stream';

const [NEWLINE, RETURN] = [0x0a, 0x0d];
/**
 * How long whole lines wait behind another rank's unfinished one. The time is short where a person is watching: at a
 * terminal, or behind a progress bar.
 */
const [WATCHED_MS, UNWATCHED_MS] = [100, 5000];
const MOST_HELD_BYTES = 16 * 2 ** 20;

interface Held {
  readonly lines: Uint8Array[];
  /** The unfinished line after the whole ones. */
  readonly rest: Uint8Array[];
  /** The unfinished line has a carriage return, as a progress bar does. */
  isRedrawn: boolean;
}

/**
 * One of the launcher's streams, which ranks share a line at a time. An unfinished line, such as a prompt, is shown at
 * once, and then its rank has the stream until it ends the line or the others have waited too long. Nothing is decoded.
 */
export class Lines {
  private readonly held = new Map<number, Held>();
  private heldBytes = 0;
  private readonly ended = new Set<number>();
  /** The line that has gone out without its newline. */
  private open: { readonly rank: number; readonly isRedrawn: boolean } | undefined;
  private lastByte = NEWLINE;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly stream: Writable & { readonly isTTY?: boolean },
    private readonly isTagged: boolean,
  ) {}

  add(rank: number, bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    const held = this.held.get(rank) ?? { lines: [], rest: [], isRedrawn: false };
    const end = bytes.lastIndexOf(NEWLINE) + 1;
    if (end > 0) {
      for (const part of held.rest.splice(0)) held.lines.push(part);
      held.lines.push(bytes.subarray(0, end));
      held.isRedrawn = false;
    }
    if (end < bytes.length) held.rest.push(bytes.subarray(end));
    held.isRedrawn ||= bytes.includes(RETURN, end);
    this.held.set(rank, held);
    this.heldBytes += bytes.length;
    this.passOn();
  }

  /** The rank will write no more. */
  end(rank: number): void {
    this.ended.add(rank);
    this.passOn();
  }

  /** Writes a line of the launcher's own, after all that is held. */
  say(text: string): void {
    while (this.open !== undefined) this.breakLine();
    this.stream.write(`${text}\n`);
  }

  private passOn(): void {
    if (this.open !== undefined) this.write(this.open.rank);
    if (this.open === undefined) this.giveTurns();
    while (this.held.size > 0 && (this.ended.has(this.open!.rank) || this.heldBytes > MOST_HELD_BYTES))
      this.breakLine();
    if (this.timer !== undefined || this.open === undefined) return;
    if (![...this.held.values()].some(({ lines, isRedrawn }) => lines.length > 0 || isRedrawn)) return;
    const giveUp = (): void => {
      this.timer = undefined;
      // The rest of the line may be waiting for a slow reader.
      if (!this.stream.writableNeedDrain) this.breakLine();
      this.passOn();
    };
    this.timer = setTimeout(giveUp, this.stream.isTTY || this.open.isRedrawn ? WATCHED_MS : UNWATCHED_MS);
  }

  /** Writes every rank's whole lines, and then one rank's unfinished line. */
  private giveTurns(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    for (const [rank, { lines }] of this.held) if (lines.length > 0) this.write(rank);
    for (const rank of this.held.keys()) return this.write(rank);
  }

  private breakLine(): void {
    // Progress bars draw over each other, as they would on a terminal of their own.
    const areBars =
      this.held.size > 0 && [...this.held.values()].every(({ lines, isRedrawn }) => isRedrawn && lines.length === 0);
    this.lastByte = areBars && this.open!.isRedrawn && !this.ended.has(this.open!.rank) ? RETURN : NEWLINE;
    this.stream.write(Uint8Array.of(this.lastByte));
    this.open = undefined;
    this.giveTurns();
  }

  /** Writes a rank's whole lines if it has any, and otherwise its unfinished one. */
  private write(rank: number): void {
    const held = this.held.get(rank);
    if (held === undefined) return;
    const isWhole = held.lines.length > 0;
    const bytes = Buffer.concat((isWhole ? held.lines : held.rest).splice(0));
    if (held.rest.length === 0) this.held.delete(rank);
    this.heldBytes -= bytes.length;
    this.open = isWhole ? undefined : { rank, isRedrawn: held.isRedrawn || this.open?.isRedrawn === true };
    this.stream.write(this.isTagged ? this.tagged(rank, bytes) : bytes);
    this.lastByte = bytes[bytes.length - 1];
  }

  /** Puts `[rank] ` before each line. It goes through Latin-1, which maps every byte to a character and back. */
  private tagged(rank: number, bytes: Buffer): Buffer {
    const text = String.fromCharCode(this.lastByte) + bytes.toString('latin1');
    return Buffer.from(text.replace(/(?<=\n)(?=[^])|(?<=\r)(?=[^\r\n])/g, `[${rank}] `).slice(1), 'latin1');
  }
}
