/** Frames on streams. Each is a kind, three numbers and a body. */
import type { Departure, Group, LinkEvents } from '@tutti/core/backend';
import { overNetwork, overRings, type Streams } from './streams.js';

const KINDS = ['note', 'ready', 'data', 'statement', 'access', 'reply', 'bye'] as const;
const HEAD_BYTES = 20;

type Kind = (typeof KINDS)[number];
type Handler = (from: number, numbers: number[], body: Uint8Array) => void;

export function join(pieces: readonly Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(pieces.reduce((sum, piece) => sum + piece.length, 0));
  pieces.reduce((at, piece) => (whole.set(piece, at), at + piece.length), 0);
  return whole;
}

export class Frames {
  streams!: Streams;
  readonly on: Partial<Record<Kind, Handler>> = { bye: (from) => this.ended(from, 'left') };
  private readonly unread: { pieces: Uint8Array[]; length: number; needed: number }[];
  private readonly unwritten: number[];
  private readonly gone = new Set<number>();

  constructor(
    private readonly group: Group,
    private readonly events: LinkEvents,
  ) {
    this.unread = Array.from({ length: group.size }, () => ({ pieces: [], length: 0, needed: HEAD_BYTES }));
    this.unwritten = this.unread.map(() => 0);
  }

  async connect(): Promise<void> {
    const { group } = this;
    this.streams = await (group.network ? overNetwork(group, group.network, this) : overRings(group, this));
  }

  send(to: number, kind: Kind, [a = 0, b = 0, c = 0]: number[], body: Uint8Array[] = [], written?: () => void): void {
    if (this.gone.has(to)) return written?.();
    const frame = join([new Uint8Array(HEAD_BYTES), ...body]);
    new Uint32Array(frame.buffer, 0, 5).set([frame.length, KINDS.indexOf(kind), a, b, c]);
    this.unwritten[to]++;
    this.streams.write(to, frame, () => (this.unwritten[to]--, written?.()));
  }

  read(from: number, piece: Uint8Array): void {
    const unread = this.unread[from];
    unread.pieces.push(piece);
    if ((unread.length += piece.length) < unread.needed) return;
    let bytes = join(unread.pieces);
    for (unread.needed = HEAD_BYTES; bytes.length >= HEAD_BYTES; unread.needed = HEAD_BYTES) {
      const [length, kind, ...numbers] = new Uint32Array(bytes.slice(0, HEAD_BYTES).buffer);
      if (bytes.length < (unread.needed = length)) break;
      this.on[KINDS[kind]]!(from, numbers, bytes.slice(HEAD_BYTES, length));
      bytes = bytes.subarray(length);
    }
    [unread.pieces, unread.length] = [[bytes], bytes.length];
  }

  ended(from: number, how: Departure['how']): void {
    if (this.gone.has(from)) return;
    this.gone.add(from);
    this.events.gone(from, { how, why: how === 'left' ? 'left' : 'has gone' });
  }

  async close(drainMs: number): Promise<void> {
    for (let to = 0; to < this.group.size; to++) if (to !== this.group.rank) this.send(to, 'bye', []);
    const limit = performance.now() + drainMs;
    while (this.unwritten.some((count, to) => count > 0 && !this.gone.has(to)) && performance.now() < limit) {
      await new Promise((resolve) => setTimeout(resolve, 1));
      this.streams.progress.poll();
    }
  }
}
