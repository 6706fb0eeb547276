/**
 * The exchange by which ranks talk before they have a link. Each rank sends a value to a hub, and once the hub has a value
 * from every rank, it sends all of them to every rank. A rank that fails sends its error instead.
 *
 * In a new world rank 0 runs the hub, whether the connections are sockets, message ports or calls within one thread.
 * A rank that joins a running job is a client too, of the member that it is connected to.
 *
 * These messages keep their shapes between releases, because ranks compare their releases in their first exchange.
 */
import { fromRecord, toRecord, transient, TuttiError, type ErrorRecord } from '../errors.js';
import { messageOf, nameRanks } from '../wording.js';
import { Connection } from './connection.js';

export type ToHub =
  | { readonly value: unknown }
  | { readonly error: ErrorRecord }
  /** The rank has waited this many milliseconds, and asks the hub to fail the start with the ranks that are missing. */
  | { readonly waited: number };

export type FromHub = { readonly values: unknown[] } | { readonly error: ErrorRecord };

export function absentError(ranks: readonly number[], size: number, timeoutMs: number): TuttiError {
  const message =
    `${nameRanks(ranks)} of ${size} did not join within ${timeoutMs} ms. ` +
    'Check that every rank starts and calls init(), or raise `joinTimeoutMs` or TUTTI_JOIN_TIMEOUT_MS.';
  return new TuttiError('ERR_RENDEZVOUS', message, { ranks });
}

/** The error for a hub that has sent `message` in place of an answer, or has closed the connection. */
export function hubError(message: object | undefined, whyClosed = 'the connection was closed'): TuttiError {
  const { error } = (message ?? {}) as { error?: ErrorRecord };
  if (error !== undefined) return fromRecord(error);
  const text = `rank 0, which hosts the rendezvous, went away while the ranks were joining: ${whyClosed}.`;
  return transient(new TuttiError('ERR_RENDEZVOUS', text, { ranks: [0] }));
}

/** One rank's end of the exchange. */
export class ExchangeClient<In extends object = FromHub> {
  /** Resolves to the first message that is not an answer, or to nothing if the connection closes. No more is read then. */
  readonly lastMessage: Promise<In | undefined>;
  private pending: { resolve(values: never[]): void; reject(error: unknown): void } | undefined;

  /** `stop` fails this rank's exchanges with its reason. The client itself aborts it once the hub has failed or gone. */
  constructor(
    private readonly connection: Pick<Connection<In, ToHub>, 'send' | 'receive' | 'whyClosed'>,
    readonly stop = new AbortController(),
  ) {
    stop.signal.addEventListener('abort', () => this.pending?.reject(stop.signal.reason));
    this.lastMessage = this.readAnswers();
  }

  readonly exchange = <T>(value: T): Promise<T[]> =>
    new Promise((resolve, reject) => {
      this.stop.signal.throwIfAborted();
      this.pending = { resolve, reject };
      this.connection.send({ value });
    });

  /** Tells the hub that this rank has failed. */
  report(error: TuttiError): void {
    this.connection.send({ error: toRecord(error) });
  }

  private async readAnswers(): Promise<In | undefined> {
    for (;;) {
      const message = await this.connection.receive();
      if (message === undefined || !('values' in message)) {
        this.stop.abort(hubError(message, this.connection.whyClosed));
        return message;
      }
      this.pending?.resolve(message.values as never[]);
    }
  }
}

export class Hub {
  protected readonly connections = new Map<number, Connection<ToHub, FromHub>>();
  protected failure: TuttiError | undefined;
  /** The values of the current exchange, by rank. */
  private readonly values = new Map<number, unknown>();
  private readonly disconnected = new Set<number>();
  private readonly ranks: number[];

  constructor(protected readonly size: number) {
    this.ranks = Array.from({ length: size }, (_, rank) => rank);
  }

  /** The ranks whose values the current exchange still needs. */
  get awaited(): number[] {
    return this.ranks.filter((rank) => !this.values.has(rank));
  }

  hasJoined(rank: number): boolean {
    return this.connections.has(rank);
  }

  add(rank: number, connection: Connection<ToHub, FromHub>): void {
    this.connections.set(rank, connection);
    this.read(rank, connection).catch((cause: unknown) => {
      const message = `the ranks could not exchange a value while joining: ${messageOf(cause)}`;
      this.fail(new TuttiError('ERR_RENDEZVOUS', message, { cause }));
    });
  }

  /** Adds a rank that runs in the hub's own thread, and returns that rank's end of the connection. */
  addLocal(rank: number): Connection<FromHub, ToHub> {
    const own = new Connection<ToHub, FromHub>({ send: (message) => other.deliver(message), close() {} });
    const other: Connection<FromHub, ToHub> = new Connection({ send: (message) => own.deliver(message), close() {} });
    this.add(rank, own);
    return other;
  }

  /** Tells every rank of a failure. Only the first counts. */
  fail(error: TuttiError): void {
    if (this.failure !== undefined) return;
    this.failure = error;
    const message = { error: toRecord(error) };
    for (const [rank, connection] of this.connections) if (rank !== 0) connection.send(message);
    this.failRankZero(error);
  }

  /** Rank 0 is told last, because its process may then end, and the hub with it. */
  protected failRankZero(error: TuttiError): void {
    this.connections.get(0)?.send({ error: toRecord(error) });
  }

  private async read(rank: number, connection: Connection<ToHub, FromHub>): Promise<void> {
    for (let message = await connection.receive(); message !== undefined; message = await connection.receive()) {
      if ('error' in message) this.fail(fromRecord(message.error));
      else if ('waited' in message) this.fail(this.lateError(message.waited));
      else this.take(rank, message.value);
    }
    this.disconnected.add(rank);
    this.checkDisconnected();
  }

  private take(rank: number, value: unknown): void {
    this.values.set(rank, value);
    if (this.values.size < this.size) return this.checkDisconnected();
    const answer = { values: this.ranks.map((from) => this.values.get(from)) };
    this.values.clear();
    // Rank 0 is answered last, so that it never goes on from an exchange whose answer could not be sent.
    for (const to of this.ranks.toReversed()) this.connections.get(to)!.send(answer);
  }

  /** A rank that has finished its start disconnects too, so that is a failure only while the others wait for it. */
  private checkDisconnected(): void {
    const ranks = [...this.disconnected].filter((rank) => !this.values.has(rank)).sort((a, b) => a - b);
    const isAnyoneWaiting = this.connections.size < this.size || this.values.size > 0;
    if (ranks.length === 0 || !isAnyoneWaiting) return;
    const message = `${nameRanks(ranks)} ended while the ranks were joining.`;
    this.fail(transient(new TuttiError('ERR_RENDEZVOUS', message, { ranks })));
  }

  private lateError(waitedMs: number): TuttiError {
    const absent = this.ranks.filter((rank) => !this.hasJoined(rank));
    if (absent.length > 0) return absentError(absent, this.size, waitedMs);
    const ranks = this.awaited;
    const message = `${nameRanks(ranks)} joined, but had not started the backend within ${waitedMs} ms. Check that every host can reach every other on any port.`;
    return new TuttiError('ERR_RENDEZVOUS', message, { ranks });
  }
}
