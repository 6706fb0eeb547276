/** The ranks of a world that are in this thread. Each takes its steps until one fails. */
import { init, initAll, type Backend, type Communicator } from '@tutti/core';
import { SCENARIOS } from '../suite/all.js';
import { Family } from '../suite/family.js';
import type { Attempt, Event } from './world.js';

/** A frame in Node, in core or in the suite's machinery says nothing about a backend's fault. */
const FOREIGN_FRAME =
  /^\s+at .*(node:|\/core\/dist\/|\/suite\/(expect|exercise)\.js|\/node\/ranks\.js|\(index \d+\)|<anonymous>\))/;
/** Matches core's advice about its settings, which the reader of a report cannot change. */
const SETTING = /^\s*(\(With TUTTI_CALL_STACKS|If they are only slow)/;
const STRAY = ['uncaughtException', 'unhandledRejection'] as const;

export function describe(thrown: unknown): string {
  if (!(thrown instanceof Error)) return String(thrown);
  const lines = (thrown.stack ?? thrown.message).replace(/^(Tutti)?Error: /, '').split('\n');
  const text = lines.filter((line) => !FOREIGN_FRAME.test(line) && !SETTING.test(line)).join('\n');
  return thrown.cause instanceof Error ? `${text}\ncaused by ${describe(thrown.cause)}` : text;
}

export class Ranks {
  private readonly worlds: Communicator[] = [];
  /** Each rank's communicators in its present scenario. */
  private readonly families: Family[] = [];
  private readonly joining = new AbortController();
  private readonly stray = (thrown: unknown): void => this.fail(this.ownRank, thrown);
  private readonly ownRank: number | undefined;

  constructor(
    private readonly attempt: Attempt,
    private readonly tell: (event: Event) => void,
  ) {
    this.ownRank = attempt.mode === 'thread' ? undefined : Number(process.env.TUTTI_RANK);
  }

  start(backend: Backend): void {
    // A backend's callbacks throw where no scenario can catch it.
    for (const name of STRAY) process.on(name, this.stray);
    this.open(backend).then((worlds) => {
      this.worlds.push(...worlds);
      for (const world of worlds) this.run(world).catch((thrown) => this.fail(world.rank, thrown));
    }, this.stray);
  }

  private async open(given: Backend): Promise<Communicator[]> {
    const backend: Backend = {
      name: given.name,
      open: (group, events) => given.open(group, events),
      probe: async (self) => {
        const verdict = await given.probe(self);
        if (verdict.refused !== undefined) this.tell({ kind: 'refused', text: verdict.refused });
        return verdict;
      },
    };
    const { mode, size, timeoutMs } = this.attempt;
    // A collective's timeout comes well before the step's, as its error says who was missing.
    const options = { backend, timeoutMs: Math.ceil(timeoutMs / 3), signal: this.joining.signal };
    return mode === 'thread' ? initAll(size, options) : [await init(options)];
  }

  private async run(world: Communicator): Promise<void> {
    const { rank } = world;
    this.tell({ kind: 'stepped', rank });
    for (const name of this.attempt.names) {
      const comm = await world.dup();
      this.families[rank] = new Family(comm);
      await SCENARIOS[name](comm);
      await comm.close();
      this.tell({ kind: 'stepped', rank });
    }
    await world.close();
    this.tell({ kind: 'stepped', rank });
  }

  private fail(rank: number | undefined, thrown: unknown): void {
    if (!this.joining.signal.aborted) this.tell({ kind: 'failed', rank, text: describe(thrown) });
  }

  /** Fails and closes every communicator. A broken backend's `close` may never end, so this waits at most `graceMs`. */
  async stop(graceMs: number): Promise<void> {
    this.joining.abort();
    const families = [...this.families, ...this.worlds.map((world) => new Family(world))];
    let timer: NodeJS.Timeout | undefined;
    await Promise.race([
      Promise.allSettled(families.map(async (family) => family.abandon())),
      new Promise((resolve) => {
        timer = setTimeout(resolve, graceMs);
      }),
    ]);
    clearTimeout(timer);
    await new Promise(setImmediate);
    for (const name of STRAY) process.off(name, this.stray);
  }
}
