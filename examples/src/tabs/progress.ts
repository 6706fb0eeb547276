/** The record of a training run, which the page draws. Every rank keeps the same one, and a tab gets it when it joins. */

/** The training digits are cut into this many shares, and a tab holds one. */
export const SHARES = 10;
const MOST_POINTS = 400;
const MOST_VISITS = 12;
const LONGEST_NAME = 24;

export interface Tab {
  readonly id: string;
  readonly name: string;
  readonly share: number;
}

/** What a rank tells the others after each round. The server has no `tab`, and only it has an `accuracy`. */
export interface Report {
  readonly tab?: Tab;
  readonly loss: number;
  readonly accuracy?: number;
  readonly checksum: string;
}

/** A tab's stay in the job, from one step to another, and its last report. */
export interface Visit extends Tab, Pick<Report, 'loss' | 'checksum'> {
  readonly from: number;
  readonly to: number;
}

export interface Progress {
  readonly step: number;
  readonly digits: number;
  readonly accuracy: number;
  /** The checksum of each rank's weights. */
  readonly checksums: readonly string[];
  readonly losses: readonly (readonly [step: number, loss: number])[];
  readonly visits: readonly Visit[];
}

export const NO_PROGRESS: Progress = { step: 0, digits: 0, accuracy: 0, checksums: [], losses: [], visits: [] };

/** A name is shown on every page and in the server's terminal, so it is kept short and has no control characters. */
const tidy = (name: string): string =>
  [...name.replace(/\p{Cc}/gu, ' ').trim()].slice(0, LONGEST_NAME).join('') || 'Anonymous';

/** Once there are too many points, each pair becomes one, so that a run can go on for ever. */
function thinned(losses: Progress['losses']): Progress['losses'] {
  if (losses.length < MOST_POINTS) return losses;
  return losses.flatMap(([step, loss], i) => (i % 2 === 1 ? [[step, (losses[i - 1][1] + loss) / 2] as const] : []));
}

/** Adds a round of `steps` steps, which has used `digits` digits. */
export function afterRound(before: Progress, steps: number, digits: number, reports: readonly Report[]): Progress {
  const step = before.step + steps;
  const visits = [...before.visits];
  const ofTabs = reports.filter(({ tab }) => tab !== undefined);
  for (const { tab, loss, checksum } of ofTabs) {
    const known = visits.findIndex(({ id, to }) => id === tab!.id && to === before.step);
    const from = known < 0 ? before.step : visits[known].from;
    visits[known < 0 ? visits.length : known] = { ...tab!, name: tidy(tab!.name), loss, checksum, from, to: step };
  }
  const forgotten = visits.filter(({ to }) => to < step).slice(0, Math.max(0, visits.length - MOST_VISITS));
  const loss = ofTabs.reduce((sum, report) => sum + report.loss, 0) / ofTabs.length;
  return {
    step,
    digits: before.digits + digits,
    accuracy: reports.find(({ accuracy }) => accuracy !== undefined)?.accuracy ?? before.accuracy,
    checksums: reports.map(({ checksum }) => checksum),
    losses: thinned([...before.losses, [step, loss]]),
    visits: visits.filter((visit) => !forgotten.includes(visit)),
  };
}
