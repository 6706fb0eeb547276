/**
 * The rendezvous server, which rank 0 runs for the length of `init`. It gathers a value from each rank, and sends every
 * rank all of them.
 */
import { randomUUID } from 'node:crypto';
import type { Socket } from 'node:net';
import { fromRecord, isTransient, toRecord, transient, TuttiError } from '../../errors.js';
import { absentError } from '../bootstrap.js';
import { nameRanks } from '../../wording.js';
import type { Credentials } from '../../transport/node/handshake.js';
import { openListener, type Listener } from '../../transport/node/listener.js';
import {
  MessageReader,
  MAX_CLIENT_MESSAGE_BYTES,
  writeMessage,
  type Hello,
  type ServerMessage,
  type ClientMessage,
} from './protocol.js';

/**
 * How long the server goes on listening after a failure, so that late ranks learn its cause and do not wait out their
 * timeout.
 */
const LINGER_MS = 1000;
/**
 * The same where a rank has joined twice, as the others may still be starting. It ends early once `size` ranks have
 * come.
 */
const DUPLICATE_LINGER_MS = 5000;

export class RendezvousServer {
  /** Called once, when no more ranks are let in. */
  onClosed: (() => void) | undefined;
  private readonly listeners: Listener[] = [];
  private readonly members = new Map<number, { socket: Socket; host: string }>();
  private readonly values = new Map<number, unknown>();
  private readonly left = new Set<number>();
  private failure: TuttiError | undefined;
  private arrivals = 0;
  private hasDuplicate = false;
  private shut = false;

  constructor(
    private readonly size: number,
    private readonly where: string,
    /** It gives up when it hears that the job is already running. */
    private readonly givesWay = false,
    private readonly job?: string,
  ) {}

  /** Resolves to the port. */
  async listen(host: string | undefined, port: number, credentials: Credentials): Promise<number> {
    const listener = await openListener(host, port, credentials, (rank, socket) => this.admit(rank, socket));
    if (this.shut) listener.close();
    else this.listeners.push(listener);
    return listener.port;
  }

  hasJoined(rank: number): boolean {
    return this.members.has(rank);
  }

  private admit(rank: number, socket: Socket): void {
    const reader = new MessageReader<ClientMessage>(MAX_CLIENT_MESSAGE_BYTES);
    const isMember = (): boolean => this.members.get(rank)?.socket === socket;
    socket.on('data', (bytes: Buffer) => {
      try {
        for (const message of reader.feed(bytes)) {
          if ('type' in message) this.turnAway(socket, message.type);
          else if ('hello' in message && !isMember()) this.greet(rank, socket, message.hello);
          else if (isMember()) this.read(rank, message);
        }
      } catch {
        socket.destroy();
      }
    });
    socket.on('close', () => {
      if (isMember()) this.left.add(rank);
      this.checkLeft();
    });
  }

  private turnAway(socket: Socket, who: 'knock' | 'standby'): void {
    if (who === 'standby' && this.givesWay && !this.shut) {
      this.stopListening();
      this.fail(transient(new TuttiError('ERR_RENDEZVOUS', `a job is already running at ${this.where}.`)));
    }
    socket.end();
  }

  /**
   * Fails the join if a rank has disconnected while others wait for it. A rank that has finished joining disconnects
   * too.
   */
  private checkLeft(): void {
    const ranks = [...this.left].filter((rank) => !this.values.has(rank)).sort((a, b) => a - b);
    if (ranks.length === 0 || (this.members.size === this.size && this.values.size === 0)) return;
    const message = `${nameRanks(ranks)} ended while the ranks were joining.`;
    this.fail(transient(new TuttiError('ERR_RENDEZVOUS', message, { ranks })));
  }

  private greet(rank: number, socket: Socket, { size, host, job, isRival }: Hello): void {
    if (job !== this.job) {
      const message = `a job is already starting at ${this.where}, and another command started it. Give each job its own rendezvous, and all ranks of one job the same TUTTI_JOB_ID or none.`;
      return void socket.end(writeMessage({ error: toRecord(new TuttiError('ERR_RENDEZVOUS', message)) }));
    }
    this.arrivals++;
    if (size !== this.size || rank >= size) {
      const message = `rank ${rank} expects a world of ${size}, and rank 0 one of ${this.size}. Give every rank the same size.`;
      this.fail(new TuttiError('ERR_RENDEZVOUS', message, { ranks: [rank] }));
    } else if (this.members.has(rank) || isRival === true) {
      // Another rank 0 may come before this process's own, and must not take its place.
      this.failForDuplicate(rank);
    }
    if (this.failure === undefined || (rank === 0 && isRival !== true && !this.members.has(0))) {
      this.members.set(rank, { socket, host: String(host) });
      if (this.failure !== undefined) this.linger(this.failure);
      else if (this.members.size === this.size) this.welcome();
    } else {
      socket.end(writeMessage({ error: toRecord(this.failure) }));
      if (this.hasDuplicate && this.arrivals === this.size && this.members.has(0)) this.linger(this.failure);
    }
  }

  failForDuplicate(rank: number): void {
    if (this.failure === undefined) this.hasDuplicate = true;
    const message = `rank ${rank} joined twice at ${this.where}. Give each process its own rank, and each job its own rendezvous.`;
    this.fail(new TuttiError('ERR_RENDEZVOUS', message, { ranks: [rank] }));
  }

  private welcome(): void {
    this.stopListening();
    const run = randomUUID();
    const spansHosts = new Set([...this.members.values()].map(({ host }) => host)).size > 1;
    const counts = new Map<string, number>();
    for (let rank = 0; rank < this.size; rank++) {
      const { socket, host } = this.members.get(rank)!;
      const localRank = counts.get(host) ?? 0;
      counts.set(host, localRank + 1);
      socket.write(writeMessage({ welcome: { run, localRank, spansHosts, host: this.members.get(0)!.host } }));
    }
  }

  private read(rank: number, message: ClientMessage): void {
    if ('error' in message) return this.fail(fromRecord(message.error));
    if ('waited' in message) return this.fail(this.lateError(message.waited));
    this.values.set(rank, (message as { value?: unknown }).value);
    if (this.values.size < this.size) return this.checkLeft();
    this.tellAll({ values: Array.from({ length: this.size }, (_, from) => this.values.get(from)) });
    this.values.clear();
  }

  private lateError(waitedMs: number): TuttiError {
    const all = Array.from({ length: this.size }, (_, rank) => rank);
    const absent = all.filter((rank) => !this.members.has(rank));
    if (absent.length > 0) return absentError(absent, this.size, waitedMs);
    const ranks = all.filter((rank) => !this.values.has(rank));
    const message = `${nameRanks(ranks)} joined, but had not started the backend within ${waitedMs} ms. Check that every host can reach every other on any port.`;
    return new TuttiError('ERR_RENDEZVOUS', message, { ranks });
  }

  private tellAll(message: ServerMessage, ranks: Iterable<number> = this.members.keys()): void {
    const bytes = writeMessage(message);
    for (const rank of ranks) this.members.get(rank)?.socket.write(bytes);
  }

  /** Tells every rank of a failure. Rank 0 hears last, since its process, and this server with it, may then end. */
  fail(error: TuttiError): void {
    if (this.failure !== undefined) return;
    this.failure = error;
    const message = { error: toRecord(error) };
    this.tellAll(
      message,
      [...this.members.keys()].filter((rank) => rank !== 0),
    );
    // If rank 0's own client has not connected yet, `greet` does this when it has.
    if (this.members.has(0)) this.linger(error);
  }

  private linger(error: TuttiError): void {
    const finish = (): void => {
      this.stopListening();
      this.tellAll({ error: toRecord(error) }, [0]);
    };
    // Ranks that try again need the next server, and not this one's error.
    if (this.givesWay && isTransient(error)) return finish();
    const isLateness = error.ranks.every((rank) => !this.members.has(rank));
    // Even when all have come, the timer lets the last of them be answered first.
    if (this.hasDuplicate && !this.shut)
      setTimeout(finish, this.arrivals < this.size ? DUPLICATE_LINGER_MS : 0).unref();
    else if (this.shut || isLateness) finish();
    else setTimeout(finish, LINGER_MS).unref();
  }

  stopListening(): void {
    if (this.shut) return;
    this.shut = true;
    for (const listener of this.listeners) listener.close();
    this.onClosed?.();
  }
}
