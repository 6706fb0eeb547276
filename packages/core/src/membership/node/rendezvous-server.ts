/** The hub of a start among processes, which rank 0 runs. It admits each rank once, and tells all when the last has arrived. */
import { randomUUID } from 'node:crypto';
import { isTransient, transient, TuttiError } from '../../errors.js';
import { refuse, type Connection } from '../connection.js';
import { Hub, type FromHub, type ToHub } from '../exchange.js';
import { RankListener, type Accepted, type Requests } from './rank-listener.js';

/** How long the server goes on listening after a failure, so that late ranks learn its cause and do not wait out their timeout. */
const DRAIN_MS = 1000;
/** The same where a rank has joined twice, as the others may still be starting. It ends early once `size` ranks have come. */
const DUPLICATE_DRAIN_MS = 5000;

/**
 * Ranks with different command lines and no name for their job may be one job, or parts of two that were started together.
 * The server waits this long for the rest of a second job, whose ranks would show as duplicates.
 */
const SECOND_JOB_MS = 2000;

/** The answer to a rank's `hello`. */
export interface Welcome {
  /** Makes this run's keys differ from every other's. */
  readonly run: string;
  readonly localRank: number;
  readonly spansHosts: boolean;
  /** Rank 0's host. */
  readonly host: string;
}

export interface ServerOptions {
  readonly size: number;
  readonly joinTimeoutMs: number;
  /** The job's name, if its launcher has one for it. */
  readonly job?: string;
  /** Rank 0 would rather join the job, so the server gives up when it hears that the job is already running. */
  readonly mayJoin?: boolean;
  /** The listener stays open once every rank has arrived, and is then the caller's to close. */
  readonly keepsListener?: boolean;
}

export class RendezvousServer extends Hub {
  readonly listener = new RankListener();
  isAdmitting = true;
  /** Called once, when no more ranks are admitted. */
  onClosed: (() => void) | undefined;
  private readonly hosts = new Map<number, string>();
  private readonly commandLines = new Set<string | undefined>();
  private arrivals = 0;
  private hasDuplicate = false;

  /** `where` is what errors call the rendezvous. */
  constructor(
    private readonly where: string,
    private readonly options: ServerOptions,
  ) {
    super(options.size);
    this.listener.handlers = {
      hello: (connection, hello, rank) => this.admit(connection, hello, rank),
      standby: (connection) => this.giveWay(connection),
    };
  }

  failForDuplicate(rank: number): void {
    if (this.failure === undefined) this.hasDuplicate = true;
    const message = `rank ${rank} joined twice at ${this.where}. Give each process its own rank, and each job its own rendezvous.`;
    this.fail(new TuttiError('ERR_RENDEZVOUS', message, { ranks: [rank] }));
  }

  stopAdmitting(keepsListener = false): void {
    if (!this.isAdmitting) return;
    this.isAdmitting = false;
    if (!keepsListener) this.listener.close();
    this.onClosed?.();
  }

  /** A member of a running job wants its address back, so this process is a replacement that did not find that job. */
  private giveWay(connection: Accepted): void {
    if (this.options.mayJoin === true && this.isAdmitting) {
      this.stopAdmitting();
      this.fail(transient(new TuttiError('ERR_RENDEZVOUS', `a job is already running at ${this.where}.`)));
    }
    connection.close();
  }

  private admit(connection: Accepted, hello: Requests['hello'], rank: number): void {
    const { size, host, job, commandLine, isRival } = hello;
    if (job !== this.options.job) {
      const message = `a job is already starting at ${this.where}, and another command started it. Give each job its own rendezvous, and all ranks of one job the same TUTTI_JOB_ID or none.`;
      return refuse(connection, new TuttiError('ERR_RENDEZVOUS', message));
    }
    this.arrivals++;
    if (size !== this.size || rank >= size) {
      const message = `rank ${rank} expects a world of ${size}, and rank 0 one of ${this.size}. Give every rank the same size.`;
      this.fail(new TuttiError('ERR_RENDEZVOUS', message, { ranks: [rank] }));
    } else if (this.hasJoined(rank) || isRival === true) {
      // Another rank 0 may come before this process's own, and must not be taken for it.
      this.failForDuplicate(rank);
    }
    const { failure } = this;
    const isOwnRank = rank === 0 && isRival !== true && !this.hasJoined(0);
    if (failure === undefined || isOwnRank) {
      this.add(rank, connection as Connection<ToHub, FromHub>);
      this.hosts.set(rank, String(host));
      this.commandLines.add(commandLine);
      if (failure !== undefined) this.failRankZero(failure);
      else if (this.connections.size === this.size) this.haveAllArrived();
    } else {
      refuse(connection, failure);
      if (this.hasDuplicate && this.arrivals === this.size) this.failRankZero(failure);
    }
  }

  private haveAllArrived(): void {
    if (this.commandLines.size === 1) return this.welcome();
    const waitMs = Math.min(SECOND_JOB_MS, this.options.joinTimeoutMs / 4);
    setTimeout(() => this.failure === undefined && this.isAdmitting && this.welcome(), waitMs).unref();
  }

  private welcome(): void {
    this.listener.handlers = {};
    this.stopAdmitting(this.options.keepsListener);
    const common = { run: randomUUID(), spansHosts: new Set(this.hosts.values()).size > 1, host: this.hosts.get(0)! };
    const ranksOnHost = new Map<string, number>();
    for (let rank = 0; rank < this.size; rank++) {
      const host = this.hosts.get(rank)!;
      const localRank = ranksOnHost.get(host) ?? 0;
      ranksOnHost.set(host, localRank + 1);
      const welcome: Welcome = { ...common, localRank };
      (this.connections.get(rank) as Accepted).send({ welcome });
    }
  }

  /** Rank 0 is told only once the server has drained. If it has not connected yet, `admit` calls this again when it has. */
  protected override failRankZero(error: TuttiError): void {
    if (!this.hasJoined(0)) return;
    const finish = (): void => {
      this.stopAdmitting();
      super.failRankZero(error);
    };
    // Ranks that try again need the next server, and not this one's error.
    const willRetry = this.options.mayJoin === true && isTransient(error);
    const blamesAbsentRanks = error.ranks.every((rank) => !this.hasJoined(rank));
    if (willRetry || !this.isAdmitting) finish();
    // Even when all have come, the timer lets the last of them be answered first.
    else if (this.hasDuplicate) setTimeout(finish, this.arrivals < this.size ? DUPLICATE_DRAIN_MS : 0).unref();
    else if (blamesAbsentRanks) finish();
    else setTimeout(finish, DRAIN_MS).unref();
  }
}
