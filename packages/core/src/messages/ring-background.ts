/**
 * Tells the progress thread of a shared heap about long receives into that heap, so that it can copy their messages
 * while the rank computes. To match as the mailbox will, it must know of the other posted receives too.
 */
import type { Loan, PostedReceives, Rings } from '../backend/internal.js';
import type { Mailbox } from './mailbox.js';
import { Probe, type Recv } from './operations.js';

/** A message of up to this many bytes travels in its ring, and its sender does not wait for it. */
const EAGER_BYTES = 32 * 1024;
/**
 * If more receives than this are waiting, a long one is left to the rank, as listing them all would cost more than its
 * copy.
 */
const MOST_AHEAD = 256;

export class ListedReceives {
  /** The receives that are listed, which is all the posted ones while any is long, and otherwise none. */
  private readonly listed = new Set<Recv>();
  private longCount = 0;

  constructor(
    private readonly mailbox: Mailbox,
    private readonly rings: Rings,
    readonly posted: PostedReceives,
  ) {}

  private isLong({ out }: Recv): boolean {
    return out !== undefined && out.byteLength > EAGER_BYTES && this.rings.isLendable(out);
  }

  /** `recv` is the newest of `waiting` unmatched receives. */
  expect(recv: Recv, waiting: number): void {
    if (this.longCount > 0) return this.list(recv);
    if (waiting > MOST_AHEAD || !this.isLong(recv)) return;
    for (const one of this.mailbox.waitingReceives()) this.list(one);
  }

  private list(recv: Recv): void {
    if (recv instanceof Probe) return;
    const isLong = this.isLong(recv);
    this.posted.addReceive(recv, recv.from, recv.tag, recv.typeId, isLong ? recv.out : undefined);
    this.listed.add(recv);
    if (isLong) this.longCount++;
  }

  /** Takes a receive back, and returns what the progress thread has done for it. */
  unexpect(recv: Recv): Loan | undefined {
    const { posted, listed } = this;
    if (listed.size === 0 || !listed.delete(recv)) return undefined;
    posted.lock();
    const loan = posted.loanOf(recv);
    posted.remove(recv);
    if (this.isLong(recv) && --this.longCount === 0) {
      for (const other of listed) posted.remove(other);
      listed.clear();
    }
    posted.unlock();
    return loan;
  }

  /** Whether the progress thread has begun to copy a message from that rank which the mailbox has yet to match. */
  hasBegun(from: number): boolean {
    for (const recv of this.listed) if (this.posted.loanOf(recv)?.from === from) return true;
    return false;
  }

  stop(): void {
    this.posted.clear();
    this.listed.clear();
    this.longCount = 0;
  }
}
