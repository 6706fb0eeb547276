/** Collects how each rank of a `launch` ended, and finds the failure that the others follow from. */
import { TuttiError } from '../../errors.js';
import { unpack } from '../../data/objects/deserialize.js';
import type { RankOutcome } from './launch.js';
import { errorFrom, errorOf, type Report } from './reports.js';

/** How long to wait for the rank that an error blames to report its own error. */
const BLAME_MS = 250;

function blamesOthers([rank, { code, ranks }]: [number, TuttiError]): boolean {
  return ['ERR_ABORTED', 'ERR_PEER_LOST', 'ERR_RENDEZVOUS'].includes(code) && ranks.length > 0 && !ranks.includes(rank);
}

export function lostError(rank: number, how: string, when = ' before its function returned'): TuttiError {
  return new TuttiError('ERR_PEER_LOST', `rank ${rank} ${how}${when}.`, { ranks: [rank] });
}

export class Outcomes {
  private readonly values = new Map<number, unknown>();
  /** The ranks' errors, in the order in which they came. */
  private readonly errors = new Map<number, TuttiError>();
  private first: number | undefined;
  private timer: ReturnType<typeof setTimeout> | undefined;

  /** `stop` ends every rank after a failure. Without it, the others run on. */
  constructor(
    private readonly ranks: number,
    private readonly stop: (() => void) | undefined,
  ) {}

  take(rank: number, report: Report): void {
    try {
      if ('value' in report) this.values.set(rank, unpack(report.value));
      else if ('error' in report) this.fail(rank, errorOf(report));
    } catch (problem) {
      this.fail(rank, errorFrom(rank, problem));
    }
  }

  /** `error` is the rank's outcome unless it has reported one. */
  ended(rank: number, error: TuttiError): void {
    if (!this.values.has(rank)) this.fail(rank, error);
  }

  /** Returns each rank's outcome. Call it once every rank has ended. */
  list(): RankOutcome[] {
    clearTimeout(this.timer);
    if (this.errors.size > 0) this.blame();
    return Array.from({ length: this.ranks }, (_, rank) => {
      const error = this.errors.get(rank);
      return error === undefined ? { value: this.values.get(rank) } : { error, first: rank === this.first };
    });
  }

  private fail(rank: number, error: TuttiError): void {
    if (this.errors.has(rank)) return;
    this.errors.set(rank, error);
    const { stop } = this;
    if (stop === undefined || this.first !== undefined) return;
    const end = (): void => {
      this.blame();
      stop();
    };
    if (blamesOthers([rank, error])) this.timer ??= setTimeout(end, BLAME_MS);
    else end();
  }

  private blame(): void {
    const all = [...this.errors];
    this.first ??= (all.find((entry) => !blamesOthers(entry)) ?? all[0])[0];
  }
}
