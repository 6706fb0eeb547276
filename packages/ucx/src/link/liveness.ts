/**
 * Decides that a rank is gone, and how. UCX says only that an endpoint has failed, while `shrink` must know an exit from
 * silence. So the evidence also comes from the thread or process itself, and from a TCP connection that carries nothing.
 */
import type { Departure, Group } from '@tutti/core/backend';
import { machine, type ProcessState, type Topology } from '@tutti/core/internal';

const EXITED: Departure = { how: 'exited', why: 'ended without closing its communicator' };
/**
 * For a rank whose last messages were lost. They may have told of a `shrink` that left this rank out, so it must not
 * count as an exit.
 */
const UNHEARD: Departure = { how: 'silent', why: 'has gone, and its last messages were lost' };
/** How long a verdict waits for what the rank sent before it went, or for better evidence. */
const IN_FLIGHT_MS = 100;
const EXPLAIN_MS = 250;
/** How often the host's other ranks are looked up. Mostly UCX or a control connection tells of a loss sooner. */
const LOOK_MS = 200;

/** What the verdicts rest on, and where they go. */
export interface Evidence {
  /** Takes in whatever has arrived. */
  drain(): void;
  /** Whether all that a rank sent has arrived by the time that it has ended. */
  isLocal(rank: number): boolean;
  /** Whether some of what a rank sent about a failure has not arrived, or may not have. */
  isUnheard(rank: number): boolean;
  declare(rank: number, departure: Departure): void;
}

export class Liveness {
  private readonly suspects = new Map<number, { readonly departure: Departure; readonly dueAt: number }>();
  private readonly verdicts = new Map<number, Departure['how']>();
  private readonly neighbours: readonly number[];
  private lookAt = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly group: Group,
    private readonly topology: Topology,
    private readonly evidence: Evidence,
  ) {
    this.neighbours = topology.localRanks.filter((rank) => rank !== group.rank);
  }

  stateOf(rank: number): ProcessState {
    const [{ group }, { processes }] = [this, this.topology];
    if (this.verdicts.get(rank) === 'exited') return 'exited';
    if (group.placement === 'processes') return machine.stateOf(processes[rank], processes[group.rank]);
    return group.hasExited(rank) ? 'exited' : 'running';
  }

  /** The rank's goodbye has come, or its verdict has been passed on. */
  record(rank: number, how: Departure['how']): void {
    this.verdicts.set(rank, how);
    this.suspects.delete(rank);
  }

  suspect(rank: number, departure: Departure): void {
    const [verdict, before] = [this.verdicts.get(rank), this.suspects.get(rank)?.departure.how];
    // Knowing that it has ended outweighs silence, even after the verdict.
    const known = verdict ?? before;
    if (known !== undefined && (known !== 'silent' || departure.how === 'silent')) return;
    const grace = departure.how === 'silent' ? EXPLAIN_MS : this.evidence.isLocal(rank) ? 0 : IN_FLIGHT_MS;
    this.suspects.set(rank, { departure, dueAt: performance.now() + grace });
    this.schedule(grace);
  }

  private schedule(ms: number): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.check(), ms).unref();
  }

  private look(): void {
    for (const rank of this.neighbours) {
      if ((this.verdicts.get(rank) ?? 'silent') === 'silent' && this.stateOf(rank) === 'exited')
        this.suspect(rank, EXITED);
    }
  }

  check(): void {
    const now = performance.now();
    if (now >= this.lookAt || this.suspects.size > 0) {
      this.lookAt = now + LOOK_MS;
      this.look();
    }
    if (this.suspects.size === 0) return;
    this.evidence.drain();
    for (const [rank, { departure, dueAt }] of this.suspects) {
      if (now < dueAt) continue;
      this.record(rank, departure.how);
      this.evidence.declare(rank, this.evidence.isUnheard(rank) ? UNHEARD : departure);
    }
    if (this.suspects.size > 0) this.schedule(IN_FLIGHT_MS / 4);
  }

  stop(): void {
    clearTimeout(this.timer);
  }
}
