/** The endpoint to one rank, and the byte stream that runs over it as active messages. */
import { copyBytes, type Outbound, type Sink } from '@tutti/core/backend';
import * as C from '../generated/ucp/index.js';
import type { Pump } from '../ucp/pump.js';

/** A message's header is its sender's rank, its kind and its place in the stream, as u32s. */
export const MESSAGE_ID = 1;
export enum Kind {
  Stream,
  /** A message whose body is ignored. It only shows that the endpoint works. */
  Greeting,
  /**
   * The sender has given up a communicator's transfers. The header holds that communicator's number instead of a
   * position.
   */
  Abandoned,
}

const HEADER_BYTES = 12;
const GREETING_BYTES = 1024;
const NOTHING = new Uint8Array(0);
const SHARED_MEMORY = /^(self|sysv|posix|xpmem|cma|knem)\//;
/** Transports by which a receiver reads the sender's memory with no help from the sender. */
const READS_ALONE = /^(cma|knem|xpmem|rc_\w+|dc_\w+|srd)\//;
/** Where UCX cannot finish a read by itself within this long, the peer's host is taken to be lost. */
const SETTLE_MS = 10_000;

export function readHeader(header: Uint8Array): [from: number, kind: Kind, place: number] | undefined {
  if (header.length !== HEADER_BYTES) return undefined;
  const view = new DataView(header.buffer, header.byteOffset);
  return [view.getUint32(0, true), view.getUint32(4, true), view.getUint32(8, true)];
}

export class Peer implements Outbound {
  private endpoint: C.ucp_ep_h | undefined;
  private lanes: readonly string[] | undefined;
  private sent = 0;
  private received = 0;
  private promised: number | undefined;
  /** UCX may finish a later message first where it spreads them over several devices. */
  private readonly early = new Map<number, Uint8Array>();
  hasSpoken = false;

  /** `ownRank` is this rank, and a peer that has ended has no `address`. `failed` is called from `poll`, and perhaps more than once. */
  constructor(
    private readonly pump: Pump,
    private readonly ownRank: number,
    address: string | undefined,
    private readonly sink: Sink | undefined,
    readonly failed: (status: number) => void,
  ) {
    const report = (status: number): void => pump.later(() => failed(status));
    try {
      if (address === undefined) report(C.UCS_ERR_UNREACHABLE);
      else this.endpoint = pump.worker.connect(address, report);
    } catch (error) {
      report((error as { status?: number }).status ?? C.UCS_ERR_UNREACHABLE);
    }
  }

  /** Nothing once it has been closed, or if it could not be made. */
  get ep(): C.ucp_ep_h | undefined {
    return this.endpoint;
  }

  get transports(): readonly string[] {
    return (this.lanes ??= this.endpoint === undefined ? [] : this.pump.worker.transportsOf(this.endpoint));
  }

  get isLocal(): boolean {
    return this.transports.length > 0 && this.transports.every((name) => SHARED_MEMORY.test(name));
  }

  /** Whether a receive that has begun ends whatever the peer does, and so can go straight into the user's memory. */
  get readsAlone(): boolean {
    return (
      this.pump.worker.library.hasRma &&
      this.transports.some((name) => READS_ALONE.test(name)) &&
      !this.transports.some((name) => name.startsWith('tcp/'))
    );
  }

  write(pieces: readonly Uint8Array[], drained: () => void): boolean {
    // One copy now, so that the sender's user can have the pieces back whenever it cancels.
    const body = Buffer.allocUnsafe(pieces.reduce((total, { length }) => total + length, 0));
    pieces.reduce((at, piece) => (copyBytes(body.subarray(at, at + piece.length), piece), at + piece.length), 0);
    return this.tell(Kind.Stream, this.sent++ >>> 0, body, drained);
  }

  /**
   * Has UCX do now what it would otherwise leave until the peer may be gone. Asking for a way to reply completes the
   * handshake, which UCX aborts on if it reads one from a dead process. A body too long to go inline maps the peer's
   * receive buffers, which UCX logs an error about if they are no more.
   */
  greet(done: () => void): void {
    const flush = (): void => this.flush((status) => (status === C.UCS_OK ? done() : this.failed(status)));
    if (this.tell(Kind.Greeting, 0, new Uint8Array(GREETING_BYTES), flush, C.UCP_AM_SEND_FLAG_REPLY)) flush();
  }

  /** Returns whether it has gone at once. If not, `gone` is called unless the peer is lost. */
  tell(kind: Kind, place: number, body: Uint8Array = NOTHING, gone?: () => void, flags = 0): boolean {
    const { pump, endpoint } = this;
    if (endpoint === undefined) return false;
    const header = Buffer.allocUnsafe(HEADER_BYTES);
    [this.ownRank, kind, place].forEach((word, i) => header.writeUInt32LE(word, 4 * i));
    const finished = (status: number): void => (status === C.UCS_OK ? gone?.() : this.failed(status));
    const outcome = pump.start(
      (send) =>
        pump.worker.ucp.ucp_am_send_nbx(endpoint, MESSAGE_ID, header, HEADER_BYTES, body, body.length, {
          flags: flags | C.UCP_AM_SEND_FLAG_EAGER,
          cb: { send },
        }),
      finished,
    );
    if (typeof outcome === 'number' && outcome !== C.UCS_OK) pump.later(() => finished(outcome));
    return outcome === C.UCS_OK;
  }

  receive(place: number, body: Uint8Array): void {
    if (place !== this.received) return void this.early.set(place, body);
    for (let next: Uint8Array | undefined = body; next !== undefined; next = this.early.get(this.received)) {
      this.early.delete(this.received);
      this.received = (this.received + 1) >>> 0;
      this.sink?.feed(next);
    }
  }

  /** How much of the stream has been sent, for the peer's `expect`. */
  receipt(): Uint8Array {
    return new Uint8Array(Uint32Array.of(this.sent).buffer);
  }

  expect(receipt: Uint8Array): void {
    if (receipt.length === 4) this.promised = new DataView(receipt.buffer, receipt.byteOffset).getUint32(0, true);
  }

  /** Less of the stream has come than the peer says that it sent. */
  get isBehind(): boolean {
    return this.promised !== undefined && ((this.promised - this.received) | 0) > 0;
  }

  /** Calls back once the peer has all that was sent, or is lost. */
  flush(done: (status: number) => void): void {
    const { pump, endpoint } = this;
    if (endpoint === undefined) done(C.UCS_ERR_NOT_CONNECTED);
    else pump.run((send) => pump.worker.ucp.ucp_ep_flush_nbx(endpoint, { cb: { send } }), done);
  }

  /** Waits, without the event loop, for reads that need no help from the peer. */
  settle(requests: readonly C.ucp_request[]): void {
    const isOver = (): boolean => requests.every((request) => !request.isOpen);
    for (const limit = performance.now() + SETTLE_MS; !isOver() && performance.now() < limit;) this.pump.progress();
    if (isOver()) return;
    this.close();
    this.pump.later(() => this.failed(C.UCS_ERR_TIMED_OUT));
  }

  /** Ends the endpoint at once, and with it whatever is pending on it. */
  close(done?: () => void): void {
    const { pump, endpoint } = this;
    this.endpoint = undefined;
    if (endpoint === undefined) return done?.();
    pump.worker.dropKeysOf(endpoint);
    pump.run(
      (send) => pump.worker.ucp.ucp_ep_close_nbx(endpoint, { flags: C.UCP_EP_CLOSE_FLAG_FORCE, cb: { send } }),
      () => done?.(),
    );
  }
}
