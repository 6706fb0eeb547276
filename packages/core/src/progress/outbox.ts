/** The events that a progress thread has for its rank. It never waits for the rank, so what does not fit is kept here. */
import { Event, EVENTS_AT, Sleep, Word } from '../transport/thread/protocol.js';
import { jsonOf, RecordWriter } from '../transport/thread/records.js';

type Held = Parameters<Outbox['write']>;

export class Outbox {
  /** Set whenever an event is written. The loop clears it once it has given the rank a chance to run. */
  hasNews = false;
  onNews: (() => void) | undefined;
  private readonly queue: RecordWriter;
  /**
   * The events that the queue had no room for. Flow control bounds how much peers can send to a rank that is not
   * reading.
   */
  private held: Held[] = [];
  private firstHeld = 0;

  constructor(
    shared: SharedArrayBuffer,
    private readonly words: Int32Array,
    private readonly ringDoorbell: () => void,
  ) {
    this.queue = new RecordWriter(shared, EVENTS_AT);
  }

  note(from: number, context: number, bytes: Uint8Array): void {
    this.tell(Event.Note, from, context, 0, 0, bytes);
  }

  reply(id: number, a = 0, b = 0, c = 0, value?: unknown): void {
    this.tell(Event.Reply, id, a, b, c, value === undefined ? undefined : jsonOf(value));
  }

  report(event: Event.Gone | Event.Failed, about: number, value: unknown): void {
    this.tell(event, about, 0, 0, 0, jsonOf(value));
  }

  private tell(event: Event, first: number, a: number, b: number, c: number, bytes: Uint8Array | undefined): void {
    this.hasNews = true;
    this.onNews?.();
    if (this.held.length === 0 && this.write(event, first, a, b, c, bytes)) return;
    this.held.push([event, first, a, b, c, bytes && new Uint8Array(bytes)]);
    Atomics.store(this.words, Word.WantsRoom, 1);
  }

  private write(event: Event, first: number, a: number, b: number, c: number, bytes: Uint8Array | undefined): boolean {
    const { queue, words } = this;
    if (!queue.open(event, undefined, bytes)) return false;
    queue.add(first).add(a).add(b).add(c).commit();
    this.hasNews = true;
    if (Atomics.load(words, Word.RankSleeps) === (Sleep.Awake as number)) return true;
    // A rank that blocks on its doorbell may have a wait on the word pending too.
    if (Atomics.exchange(words, Word.RankSleeps, Sleep.Awake) === (Sleep.OnDoorbell as number)) this.ringDoorbell();
    Atomics.notify(words, Word.RankSleeps);
    return true;
  }

  /** Writes the held events, as far as there is room. Returns whether it wrote any. */
  flush(): boolean {
    const { held, firstHeld } = this;
    if (held.length === 0) return false;
    while (this.firstHeld < held.length && this.write(...held[this.firstHeld])) {
      // The event's bytes are dropped now, as the list itself is kept until all of it is written.
      held[this.firstHeld][5] = undefined;
      this.firstHeld++;
    }
    if (this.firstHeld < held.length) return this.firstHeld > firstHeld;
    this.held = [];
    this.firstHeld = 0;
    Atomics.store(this.words, Word.WantsRoom, 0);
    return true;
  }
}
