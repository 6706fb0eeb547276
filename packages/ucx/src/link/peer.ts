/** The endpoint to one rank. A message's header is its sender's rank and its serial number in the stream. */
import type { Sink } from '@tutti/core/backend';
import * as C from '../generated/ucp/index.js';
import type { Pump } from '../ucp/pump.js';
import { Incoming, SERIALS } from './incoming.js';
import { envelopeOf, Outgoing } from './outgoing.js';

/** The serial number of a message that is no part of the stream, and only shows that the endpoint works. */
const GREETING = SERIALS;
const GREETING_BODY = new Uint8Array(1024);
/** A receipt that says that more is to come. */
const UNFINISHED = SERIALS;
const SHARED_MEMORY = /^(self|sysv|posix|xpmem|cma|knem)\//;
/** Transports by which a receiver reads the sender's memory with no help from the sender. */
const READS_ALONE = /^(cma|knem|xpmem|rc_\w+|dc_\w+|srd)\//;

export class Peer {
  readonly outgoing: Outgoing;
  readonly incoming: Incoming;
  /** The endpoint's address, for the addon. It is 0 once the endpoint has been closed, or if it could not be made. */
  address = 0;
  hasSpoken = false;
  private readonly greeting: Uint32Array;
  private endpoint: C.ucp_ep_h | undefined;
  private lanes: readonly string[] | undefined;
  private hasReadingLane: boolean | undefined;
  private promised: number | undefined;

  /** A peer that has ended has no `workerAddress`. `failed` is called from `poll`, and perhaps more than once. */
  constructor(
    private readonly pump: Pump,
    ownRank: number,
    workerAddress: string | undefined,
    sink: Sink,
    readonly failed: (status: number) => void,
  ) {
    this.outgoing = new Outgoing(pump, this, ownRank);
    this.incoming = new Incoming(pump, this, sink);
    this.greeting = envelopeOf(ownRank, GREETING);
    const report = (status: number): void => pump.later(() => failed(status));
    try {
      if (workerAddress === undefined) report(C.UCS_ERR_UNREACHABLE);
      else this.endpoint = pump.worker.connect(workerAddress, report);
    } catch (error) {
      report((error as { status?: number }).status ?? C.UCS_ERR_UNREACHABLE);
    }
    this.address = Number(this.endpoint?.address ?? 0);
  }

  get transports(): readonly string[] {
    this.lanes ??= this.endpoint === undefined ? [] : this.pump.worker.transportsOf(this.endpoint);
    return this.lanes;
  }

  get isLocal(): boolean {
    return this.transports.length > 0 && this.transports.every((name) => SHARED_MEMORY.test(name));
  }

  /**
   * Whether the peer can read this rank's memory without this rank's help. Only the sender uses this, to choose how to
   * send.
   */
  get readsAlone(): boolean {
    this.hasReadingLane ??= this.transports.some((name) => READS_ALONE.test(name));
    return this.hasReadingLane;
  }

  /**
   * Has UCX do now what it would otherwise leave until the peer may be gone. Asking for a way to reply completes the
   * handshake, which UCX aborts on if it reads one from a dead process. A body too long to go inline maps the peer's
   * receive buffers, which UCX logs an error about if they are no more.
   */
  greet(done: () => void): void {
    if (this.address === 0) return;
    const { pump } = this;
    const orFail = (next: () => void) => (status: number) => (status === C.UCS_OK ? next() : this.failed(status));
    const flags = C.UCP_AM_SEND_FLAG_EAGER | C.UCP_AM_SEND_FLAG_REPLY;
    const outcome = pump.inbox.messages.send(this.address, this.greeting, flags, 0, GREETING_BODY);
    pump.follow(
      outcome,
      orFail(() => this.flush(orFail(done))),
    );
  }

  arrived(serial: number): void {
    this.hasSpoken = true;
    if (serial !== GREETING) this.incoming.arrived(serial);
  }

  /** How much of the stream has been sent, for the peer's `expect`. */
  receipt(isFinished: boolean): Uint8Array {
    return new Uint8Array(Uint32Array.of(isFinished ? this.outgoing.sent : UNFINISHED).buffer);
  }

  expect(receipt: Uint8Array): void {
    if (receipt.length === 4) this.promised = new DataView(receipt.buffer, receipt.byteOffset).getUint32(0, true);
  }

  /** Whether less of the stream has arrived than the peer's receipt says that it sent. */
  get isBehind(): boolean {
    const { promised } = this;
    if (promised === undefined || promised === UNFINISHED) return promised === UNFINISHED;
    const missing = (promised - this.incoming.received + SERIALS) % SERIALS;
    return missing > 0 && missing < SERIALS / 2;
  }

  /** Calls back once the peer has all that was sent, or is lost. */
  flush(done: (status: number) => void): void {
    const { pump, endpoint } = this;
    if (endpoint === undefined) done(C.UCS_ERR_NOT_CONNECTED);
    else pump.run((send) => pump.worker.ucp.ucp_ep_flush_nbx(endpoint, { cb: { send } }), done);
  }

  /** Ends the endpoint at once, and with it whatever is pending on it. */
  close(done?: () => void): void {
    const { pump, endpoint } = this;
    this.endpoint = undefined;
    this.address = 0;
    if (endpoint === undefined) return done?.();
    const close = (): void =>
      pump.run(
        (send) => pump.worker.ucp.ucp_ep_close_nbx(endpoint, { flags: C.UCP_EP_CLOSE_FLAG_FORCE, cb: { send } }),
        () => done?.(),
      );
    // UCX may be in the middle of delivering a message from this very endpoint.
    if (pump.isInsideUcx) pump.later(close);
    else close();
  }
}
