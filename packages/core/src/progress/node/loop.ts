/**
 * How a progress thread waits. While its rank is waiting too, the thread polls, since sleeping and being woken would
 * take longer than a short call. While the rank computes or sleeps, the thread sleeps in its event loop and leaves the
 * core alone.
 */
import { performance } from 'node:perf_hooks';
import type { Transport } from '../../backend/parts.js';
import { Word } from '../../transport/thread/protocol.js';
import type { Commands } from '../commands.js';
import type { Outbox } from '../outbox.js';
import { findGiveWay } from '../../node/wasi.js';

/** The thread polls for this long after it last saw its rank waiting. */
const ATTENTION_MS = 0.2;
/** After this long without news, the rank or a peer may be waiting for this very core. */
const GIVE_WAY_MS = 0.02;
/** The event loop gets a turn this often, for its timers and for the sockets that are not polled. */
const TURN_MS = 0.5;

export class Loop {
  private readonly giveWay = findGiveWay();
  private rankWaits = 0;
  private attendedAt = -Infinity;
  private movedAt = -Infinity;
  private isRunning = false;
  private isDue = false;
  private isWaiting = false;
  private isStopped = false;

  constructor(
    private readonly words: Int32Array,
    private readonly commands: Commands,
    private readonly outbox: Outbox,
    private readonly transport: Transport,
    private readonly isCrowded: boolean,
  ) {}

  /** Polls after the event loop's next turn. */
  readonly resume = (): void => {
    if (this.isDue || this.isRunning || this.isStopped) return;
    this.isDue = true;
    setImmediate(this.turned);
  };

  private readonly turned = (): void => {
    this.isDue = false;
    this.run();
  };

  private readonly run = (): void => {
    if (this.isStopped) return;
    Atomics.store(this.words, Word.ThreadSleeps, 0);
    this.isRunning = true;
    const isIdle = this.poll();
    this.isRunning = false;
    if (isIdle) this.sleep();
    else this.resume();
  };

  /** Returns true once the thread should sleep, and false when the event loop is due a turn. */
  private poll(): boolean {
    const { words, outbox, transport } = this;
    for (const turnAt = performance.now() + TURN_MS; ;) {
      // The rank goes first when it has news, as it may be about to make its next call.
      const moved = this.commands.run() || outbox.flush() || (!outbox.hasNews && transport.progress?.poll() === true);
      const now = performance.now();
      if (words[Word.RankWaits] !== this.rankWaits) {
        this.rankWaits = words[Word.RankWaits];
        this.attendedAt = now;
      }
      if (now > turnAt) return false;
      if (moved) {
        this.movedAt = now;
        continue;
      }
      const isAttended = now < this.attendedAt + ATTENTION_MS;
      if (outbox.hasNews) {
        outbox.hasNews = false;
        this.movedAt = now;
        if (isAttended) this.giveWay?.();
        continue;
      }
      if (!isAttended) return true;
      if (this.isCrowded || now > this.movedAt + GIVE_WAY_MS) this.giveWay?.();
      if (transport.needsEventLoop?.() === true && this.commands.isEmpty) return false;
    }
  }

  private sleep(): void {
    const { words } = this;
    Atomics.store(words, Word.ThreadSleeps, 1);
    if (!this.commands.isEmpty || this.outbox.flush()) return this.resume();
    this.transport.progress?.wait(this.run);
    if (this.isWaiting) return;
    this.isWaiting = true;
    void Promise.resolve(Atomics.waitAsync(words, Word.ThreadSleeps, 1).value).then(() => {
      this.isWaiting = false;
      this.run();
    });
  }

  stop(): void {
    this.isStopped = true;
  }
}
