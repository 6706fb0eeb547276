/**
 * Decides that a rank is gone, and how. UCX says only that an endpoint has failed, while `shrink` must tell an exit
 * from silence. So the evidence also comes from the rank's thread or process, and from its control connection.
 */
import type { Departure, Group } from '@tutti/core/backend';
import { machine, type ProcessState, type Topology } from '@tutti/core/internal';

const EXITED: Departure = { how: 'exited', why: 'ended without closing its communicator' };
/**
 * The departure of a rank whose last messages were lost. They may have told of a `shrink` that left this rank out, so
 * the departure must not count as an exit.
 */
const UNHEARD: Departure = { how: 'silent', why: 'has gone, and its last messages were lost' };
/**
 * How long to wait before declaring a rank gone: for what it sent before it exited, or for better evidence than
 * silence.
 */
const IN_FLIGHT_MS = 100;
const EXPLAIN_MS = 250;
/**
 * How often to check whether the host's other ranks have exited. Mostly UCX or a control connection tells of a loss
 * sooner.
 */
const EXIT_CHECK_MS = 200;

/** The evidence on which a rank is declared gone, and the function that declares it. */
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
  private readonly departed = new Map<number, Departure['how']>();
  private readonly localPeers: readonly number[];
  private nextExitCheckAt = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly group: Group,
    private readonly topology: Topology,
    private readonly evidence: Evidence,
  ) {
    this.localPeers = topology.localRanks.filter((rank) => rank !== group.rank);
  }

  stateOf(rank: number): ProcessState {
    const { group } = this;
    const { processes } = this.topology;
    if (this.departed.get(rank) === 'exited') return 'exited';
    if (group.placement === 'processes') return machine.stateOf(processes[rank], processes[group.rank]);
    return group.hasExited(rank) ? 'exited' : 'running';
  }

  /** Records how a rank went, once its `Bye` has come or it has been declared gone. */
  record(rank: number, how: Departure['how']): void {
    this.departed.set(rank, how);
    this.suspects.delete(rank);
  }

  suspect(rank: number, departure: Departure): void {
    const [declared, before] = [this.departed.get(rank), this.suspects.get(rank)?.departure.how];
    // Knowing that the rank has ended outweighs its silence, even after it has been declared gone.
    const known = declared ?? before;
    if (known !== undefined && (known !== 'silent' || departure.how === 'silent')) return;
    let grace = EXPLAIN_MS;
    if (departure.how !== 'silent') grace = this.evidence.isLocal(rank) ? 0 : IN_FLIGHT_MS;
    this.suspects.set(rank, { departure, dueAt: performance.now() + grace });
    this.schedule(grace);
  }

  private schedule(ms: number): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.check(), ms).unref();
  }

  private findExits(): void {
    for (const rank of this.localPeers) {
      if ((this.departed.get(rank) ?? 'silent') === 'silent' && this.stateOf(rank) === 'exited')
        this.suspect(rank, EXITED);
    }
  }

  check(): void {
    const now = performance.now();
    if (now >= this.nextExitCheckAt || this.suspects.size > 0) {
      this.nextExitCheckAt = now + EXIT_CHECK_MS;
      this.findExits();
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
