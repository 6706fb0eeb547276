/** One host's ranks, as the launcher sees them. If the host is lost, a replacement for one of them connects to it again. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Host } from '../../hosts.js';
import type { Exit, JobSpec } from '../job.js';
import { Connection, type Access } from './connection.js';
import type { AgentJob, FromAgent, ToAgent } from './messages.js';
import { nameOf } from './ssh.js';

/** The pause before another try at a host that has been lost. */
const RETRY_MS = 1000;

interface Rank {
  readonly env: JobSpec['env'] | undefined;
  /** Called once the rank has ended. */
  readonly resolve: (exit: Exit) => void;
}

export class RemoteHost {
  readonly name: string;
  /** The latest connection. */
  connection: Connection;
  /** Resolves once the host is no longer being connected to again, whether or not that has succeeded. */
  reconnected = Promise.resolve();
  private job: AgentJob | undefined;
  /** The ranks that the agent has been told to run, and those that wait for an agent. */
  private readonly running = new Map<number, Rank>();
  private readonly waiting = new Map<number, Rank>();
  private isReconnecting = false;
  private isAwaitingInput = false;

  constructor(
    readonly host: Host,
    private readonly access: Access,
    private readonly spec: JobSpec,
  ) {
    this.name = nameOf(host);
    this.connection = this.connect();
  }

  /** Starts a rank as soon as the host has been given its job. `resolve` gets its exit. */
  run(rank: number, env: JobSpec['env'] | undefined, resolve: Rank['resolve']): void {
    this.waiting.set(rank, { env, resolve });
    if (this.job === undefined || this.isReconnecting) return;
    if (this.connection.isOpen) this.runWaiting();
    else this.reconnected = this.reconnect();
  }

  begin(job: AgentJob): void {
    this.job = job;
    this.send({ type: 'job', job });
    this.runWaiting();
  }

  send(message: ToAgent): void {
    if (this.job !== undefined) this.connection.send(message);
  }

  /** Ends the ranks that have not been started, or only one of them, as if that signal had. */
  cancel(signal: NodeJS.Signals, only?: number): void {
    const ranks = [...this.waiting].filter(([rank]) => rank === (only ?? rank));
    // The caller may be handling another rank's exit.
    queueMicrotask(() => {
      for (const [rank, one] of ranks)
        if (this.waiting.get(rank) === one) this.end(this.waiting, rank, { code: null, signal });
    });
  }

  /** Resolves once the agent has cleaned up and ssh has ended. */
  async close(hasFailed: boolean): Promise<void> {
    this.waiting.clear();
    if (this.connection.isOpen && this.running.size === 0) this.connection.send({ type: 'close', hasFailed });
    else this.connection.destroy('was given up.');
    await this.connection.closed;
  }

  private connect(): Connection {
    const connection = new Connection(this.host, this.access, (message) => this.receive(message));
    void connection.closed.then((why) => {
      const hostFailure = `was lost with its host. ${this.name} ${why}`.replace(/\.$/, '');
      // Either the ranks have died with the host, or its agent kills them.
      for (const rank of [...this.running.keys()])
        this.end(this.running, rank, { code: null, signal: 'SIGKILL', hostFailure });
    });
    return connection;
  }

  /** A host may be restarting, so this goes on trying for as long as a rank may take to join. */
  private async reconnect(): Promise<void> {
    this.isReconnecting = true;
    const deadline = performance.now() + this.access.timeoutMs;
    let why = await this.connection.closed;
    while (this.waiting.size > 0 && performance.now() < deadline) {
      this.connection = this.connect();
      if (await this.connection.opened) {
        this.isReconnecting = false;
        return this.begin(this.job!);
      }
      why = await this.connection.closed;
      if (this.waiting.size > 0) await sleep(RETRY_MS);
    }
    this.isReconnecting = false;
    const hostFailure = `could not be started again. ${this.name} ${why}`.replace(/\.$/, '');
    for (const rank of [...this.waiting.keys()])
      this.end(this.waiting, rank, { code: 1, errorCode: 'ERR_RENDEZVOUS', hostFailure });
  }

  private runWaiting(): void {
    for (const [rank, one] of this.waiting) {
      this.running.set(rank, one);
      this.send({ type: 'run', rank, localRank: rank - this.host.firstRank, env: one.env });
    }
    this.waiting.clear();
  }

  private end(among: Map<number, Rank>, rank: number, exit: Exit): void {
    const one = among.get(rank);
    among.delete(rank);
    one?.resolve(exit);
  }

  private receive(message: FromAgent): void {
    const { spec, connection } = this;
    switch (message.type) {
      case 'report':
        return spec.report?.(message.rank, message.report);
      case 'output': {
        const { rank, name, bytes } = message;
        return spec.output.add(rank, name, bytes, () => connection.send({ type: 'credit', name, bytes: bytes.length }));
      }
      case 'heard':
        return spec.heard?.(message.rank, message.news);
      case 'exited':
        return this.end(this.running, message.rank, message.exit);
      case 'killed':
        return spec.killed?.(message.ranks);
      case 'wants-input':
        return this.passInput();
      default:
    }
  }

  /** Sends one piece of the input, or its end, as soon as there is one. */
  private passInput(): void {
    const { input } = this.spec;
    if (input === undefined || input.readableEnded) return this.send({ type: 'input' });
    if (this.isAwaitingInput) return;
    this.isAwaitingInput = true;
    const pass = (bytes?: Uint8Array): void => {
      this.isAwaitingInput = false;
      input.off('data', pass).off('end', pass).pause();
      this.send({ type: 'input', bytes });
    };
    input.on('data', pass).on('end', pass).resume();
  }
}
