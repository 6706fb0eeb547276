/** A connection that this rank dialled. It proves the key, then hands what it reads to its sink. */
import { connect, type Socket } from 'node:net';
import { connect as connectSecurely, type ConnectionOptions } from 'node:tls';
import type { Address, Sink } from '../../backend/network.js';
import {
  CHALLENGE_BYTES,
  deriveKey,
  isApproved,
  hasMagic,
  respond,
  TLS_OPTIONS,
  ANSWER_BYTES,
  type Credentials,
} from './handshake.js';
import { RawSocket, staging } from './raw-socket.js';

/**
 * Before the handshake is through: nothing listens (`refused`), the listener hung up (`dropped`), its key differs
 * (`denied`) or it is no rank (`foreign`). After it: the peer closed its end. At any time: the network failed (`broken`).
 */
export type CloseReason = 'refused' | 'dropped' | 'denied' | 'foreign' | 'closed' | 'broken';

export interface DialEvents {
  opened?(): void;
  ended(reason: CloseReason, why: string): void;
}

/**
 * When TCP's keep-alive probes start. The peer's kernel answers them however busy the peer is, and ours gives up after
 * ten, a second apart.
 */
const KEEP_ALIVE_MS = 1000;

/** The most reads that one event makes straight into the sink's destinations. */
const MOST_DIRECT_READS = 16;

/** Set while a sink handles a read. Another read would overwrite the staging buffer that all connections share. */
let reading = false;

export class DialledConnection {
  readonly socket: Socket;
  private rawSocket: RawSocket | undefined;
  private handshake: Buffer | undefined = Buffer.alloc(0);
  private response: Buffer | undefined;
  private over = false;

  constructor(
    { host, port }: Address,
    private readonly credentials: Credentials,
    private readonly rank: number,
    private readonly sink: Sink,
    private readonly events: DialEvents,
  ) {
    // Node always reads into the staging buffer. It keeps its buffer until the next read, by which time a sink's
    // destination may belong to the user again.
    const callback = (count: number): boolean => {
      this.read(count);
      return true;
    };
    const onread = { buffer: staging, callback };
    const tls = {
      ...TLS_OPTIONS,
      pskCallback: () => ({ psk: deriveKey(credentials.key, 'tls'), identity: 'tutti' }),
      // A listener with a certificate, however valid, has not shown that it holds the key.
      checkServerIdentity: (_: string, certificate: object) =>
        Object.keys(certificate ?? {}).length === 0 ? undefined : new Error('it presented a certificate'),
    };
    this.socket = credentials.secure
      ? connectSecurely({ host, port, onread, ...tls } as ConnectionOptions)
      : connect({ host, port, onread });
    this.socket.setNoDelay(true).unref();
    // If this is set sooner, Windows' Node fails the whole dial where the system lacks one of keep-alive's options.
    this.socket.once('connect', () => this.socket.setKeepAlive(true, KEEP_ALIVE_MS));
    this.socket.on('end', () => this.end(this.handshake ? 'dropped' : 'closed', 'the connection was closed'));
    this.socket.on('error', (error: NodeJS.ErrnoException) =>
      this.end(this.reasonFor(error), error.code || error.message),
    );
  }

  private reasonFor({ code = '', syscall }: NodeJS.ErrnoException): CloseReason {
    if (this.handshake === undefined) return 'broken';
    if (code === 'ECONNREFUSED') return 'refused';
    if (['ECONNRESET', 'ECONNABORTED', 'EPIPE'].includes(code)) return 'dropped';
    if (/^ERR_SSL.*ALERT/.test(code)) return 'denied';
    // A failed system call says nothing about who listens there. EPROTO is how TLS reports bytes that are not TLS.
    const isSystemError = syscall !== undefined || /^E[A-Z]+$/.test(code);
    return isSystemError && code !== 'EPROTO' ? 'broken' : 'foreign';
  }

  private read(count: number): void {
    this.deliver(staging, count);
    for (let reads = 0; reads < MOST_DIRECT_READS && this.sink.destination() !== undefined && this.pull(); reads++);
  }

  /**
   * Reads without the event loop, and returns whether there was data. The end of the stream is left for the event loop.
   */
  pull(): boolean {
    if (reading || this.over || this.rawSocket === undefined) return false;
    const target = this.sink.destination() ?? staging;
    let count = 0;
    try {
      count = this.rawSocket.read(target);
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      this.end('broken', code ?? message);
    }
    if (count > 0) this.deliver(target, count);
    return count > 0;
  }

  private deliver(target: Uint8Array, count: number): void {
    if (this.over) return;
    reading = true;
    try {
      this.take(target, count);
    } finally {
      reading = false;
    }
  }

  private take(target: Uint8Array, count: number): void {
    if (target !== staging) this.sink.filled(count);
    else if (this.handshake === undefined) this.sink.feed(staging.subarray(0, count));
    else this.shake(Buffer.concat([this.handshake, staging.subarray(0, count)]));
  }

  private shake(bytes: Buffer): void {
    const { key } = this.credentials;
    const end = CHALLENGE_BYTES + ANSWER_BYTES;
    this.handshake = bytes;
    if (!hasMagic(bytes)) return this.end('foreign', 'it speaks another protocol');
    if (bytes.length < CHALLENGE_BYTES) return;
    const challenged = bytes.subarray(0, CHALLENGE_BYTES);
    if (this.response === undefined) {
      this.response = respond(key, challenged, this.rank);
      this.socket.write(this.response);
    }
    if (bytes.length < end) return;
    if (!isApproved(key, challenged, this.response, bytes.subarray(CHALLENGE_BYTES, end)))
      return this.end('denied', 'its token differs');
    this.handshake = undefined;
    if (!this.credentials.secure) this.rawSocket = RawSocket.of(this.socket);
    this.events.opened?.();
    if (bytes.length > end) this.sink.feed(bytes.subarray(end));
  }

  private end(reason: CloseReason, why: string): void {
    if (this.over) return;
    this.destroy();
    this.events.ended(reason, why);
  }

  destroy(): void {
    this.over = true;
    this.socket.destroy();
  }
}
