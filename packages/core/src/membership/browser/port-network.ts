/** Byte streams between workers that share no memory, over a message port for each pair. A backend uses them as it does TCP. */
import type { Acceptor, Address, Ending, Inbound, Network, Outbound, Sink } from '../../backend/network.js';
import type { ThreadTable } from '../ticket-parts.js';
import { joinBytes } from './join-bytes.js';
import { watchLock } from './liveness-lock.js';

/** A port queues without limit, so a writer waits once this much is unread. */
const WINDOW_BYTES = 4 * 2 ** 20;
/** A peer's lock may be freed before its last messages are delivered. It has ended once none has come for this long. */
const QUIET_MS = 50;

/** Bytes of the stream, an acknowledgement of so many bytes, or a step in opening or closing the pair. */
type Message = ArrayBuffer | number | { readonly hello: string | undefined } | 'dial' | 'end';

class Pair implements Outbound {
  private reader: { readonly sink: Sink; readonly ended: (ending: Ending, why: string) => void } | undefined;
  private drained: (() => void) | undefined;
  private unread = 0;
  private unacknowledged = 0;
  private heard = 0;
  private over = false;

  constructor(
    private readonly port: MessagePort,
    private readonly events: { joined(): void; dialled(): void; exited(): void },
  ) {
    port.onmessage = ({ data }: MessageEvent<Message>): void => this.take(data);
  }

  post(message: Message): void {
    this.port.postMessage(message, message instanceof ArrayBuffer ? [message] : []);
  }

  dial(sink: Sink, ended: (ending: Ending, why: string) => void): void {
    if (this.over) return queueMicrotask(() => ended('absent', 'its worker has ended'));
    this.reader = { sink, ended };
    this.post('dial');
  }

  write(pieces: readonly Uint8Array[], drained: () => void): boolean {
    const { buffer } = joinBytes(pieces);
    this.unread += buffer.byteLength;
    this.post(buffer);
    if (this.unread < WINDOW_BYTES) return true;
    this.drained = drained;
    return false;
  }

  close(): void {
    this.post('end');
    this.over = true;
    this.port.onmessage = null;
    this.port.close();
  }

  private take(message: Message): void {
    this.heard++;
    if (message instanceof ArrayBuffer) this.read(message);
    else if (typeof message === 'number') this.acknowledged(message);
    else if (message === 'dial') this.events.dialled();
    else if (message === 'end') this.end();
    else {
      this.events.joined();
      watchLock(message.hello, () => this.endWhenQuiet());
    }
  }

  private read(buffer: ArrayBuffer): void {
    this.unacknowledged += buffer.byteLength;
    if (this.unacknowledged >= WINDOW_BYTES / 4) {
      this.post(this.unacknowledged);
      this.unacknowledged = 0;
    }
    this.reader!.sink.feed(new Uint8Array(buffer));
  }

  private acknowledged(bytes: number): void {
    const { drained } = this;
    this.unread -= bytes;
    if (this.unread >= WINDOW_BYTES) return;
    this.drained = undefined;
    drained?.();
  }

  /**
   * Ends the pair once no message has come for two spells of `QUIET_MS`. One is not enough, as this thread may have
   * spent it computing while messages waited.
   */
  private endWhenQuiet(spells = 2): void {
    if (this.over) return;
    if (spells === 0) return this.end();
    const { heard } = this;
    setTimeout(() => this.endWhenQuiet(this.heard === heard ? spells - 1 : 2), QUIET_MS);
  }

  private end(): void {
    this.close();
    this.events.exited();
    this.reader?.ended('closed', 'its worker has ended');
  }
}

/** One rank's streams. It also updates this rank's own copy of the thread table. In its addresses, `port` is a rank. */
export class PortNetwork implements Network {
  readonly kind = 'message ports';
  private readonly pairs = new Map<number, Pair>();
  private acceptor: Acceptor | undefined;

  constructor(
    private readonly rank: number,
    mesh: ReadonlyMap<number, MessagePort>,
    threadTable: ThreadTable,
    lock: string | undefined,
  ) {
    for (const [peer, port] of mesh) {
      const pair: Pair = new Pair(port, {
        joined: () => threadTable.join(peer),
        dialled: () => this.acceptor?.accept(peer, pair),
        exited: () => threadTable.markExited(peer),
      });
      this.pairs.set(peer, pair);
      pair.post({ hello: lock });
    }
  }

  listen(acceptor: Acceptor): Promise<Address> {
    this.acceptor = acceptor;
    return Promise.resolve({ host: 'this page', port: this.rank });
  }

  dial({ port }: Address, sink: Sink, ended: (ending: Ending, why: string) => void): Inbound {
    this.pairs.get(port)!.dial(sink, ended);
    // Nothing is read straight into a destination.
    return {};
  }

  close(): void {
    for (const pair of this.pairs.values()) pair.close();
  }
}
