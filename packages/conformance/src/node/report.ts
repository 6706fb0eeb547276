/** What a check has found, as values and as text. */
import type { Mode } from './options.js';

/** A scenario that failed. */
export interface Failure {
  /** The scenario's name, or `'opening'` or `'closing'` if the world failed to open or to close. */
  readonly scenario: string;
  /** What the ranks saw, the earliest first. */
  readonly message: string;
}

/** How the backend did in one mode at one size. */
export interface WorldReport {
  /** Where the world's ranks ran. */
  readonly mode: Mode;
  /** How many ranks the world had. */
  readonly size: number;
  /** The names of the scenarios that passed on every rank. */
  readonly passed: readonly string[];
  /** The scenarios that failed. */
  readonly failures: readonly Failure[];
  /** Why the backend's `probe` refused this world, if it did. */
  readonly refused?: string;
}

/** What `checkBackend` has found. */
export interface Report {
  /** Whether at least one world ran, and nothing failed. */
  readonly ok: boolean;
  /** The whole report, for a person to read. */
  readonly text: string;
  /** The worlds that were tried, in order. */
  readonly worlds: readonly WorldReport[];
}

const count = (n: number, noun: string): string => `${n} ${noun}${n === 1 ? '' : 's'}`;

function titleOf({ mode, size }: Pick<WorldReport, 'mode' | 'size'>): string {
  return `${count(size, 'rank')} ${mode === 'thread' ? 'in one thread' : `as ${mode}`}`;
}

export function showFailure(world: Pick<WorldReport, 'mode' | 'size'>, { scenario, message }: Failure): string {
  return `FAIL ${titleOf(world)}: ${scenario}\n${message.replace(/^/gm, '    ')}\n`;
}

export function showWorld(world: WorldReport, scenarios: number): string {
  const { passed, failures, refused } = world;
  if (refused !== undefined) return `${titleOf(world)}: refused: ${refused}\n`;
  const failed = failures.length > 0 ? `, ${failures.length} failed` : '';
  return `${titleOf(world)}: ${passed.length} of ${scenarios} passed${failed}\n`;
}

export function showVerdict(failures: number, ran: number, stopped: boolean): string {
  if (stopped) return `Stopped after ${count(failures, 'failure')}.\n`;
  if (failures > 0) return `${count(failures, 'failure')}.\n`;
  return ran > 0 ? `Passed in ${count(ran, 'world')}.\n` : 'Nothing ran: the backend refused every world.\n';
}
