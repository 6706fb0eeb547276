/** Who started a process, which tells a job's own ranks and their replacements from those of another job. */

/** One of the places that a job starts with. */
export interface Slot {
  /** A hash of the command line and of the launcher's name for the job, in hexadecimal. A replacement has the same. */
  readonly key: string;
  readonly rank: number;
  readonly size: number;
  /** What one command fills: all the ranks of a `tutti run`, or else this rank alone. */
  readonly part: number;
  /** Unique to that command. */
  readonly command: string;
  /** A replacement may be started before its predecessor has ended, as a pod may, and so waits for the slot. */
  readonly mayOverlap: boolean;
}

export interface Origin {
  /** No two living processes have the same. Under `tutti run`, a replacement has its predecessor's. */
  readonly name: string;
  /** Absent on a rank that was added to the job, and can never start it. */
  readonly slot?: Slot;
}

export const SECOND_JOB_ADVICE =
  'Give the new job another rendezvous, or add its ranks to that one with --join or TUTTI_JOIN=1.';

/** Whether another command's rank, among `members`, fills the part of the job that `origin` was started for. */
export function isTaken(origin: Origin | undefined, members: readonly (Origin | undefined)[]): boolean {
  const slot = origin?.slot;
  if (slot === undefined) return false;
  return members.some((member) => member?.slot?.part === slot.part && member.slot.command !== slot.command);
}

/** The newcomers whose slots neither a member nor an earlier one of them has taken. */
export function withFreeSlots<Newcomer extends { readonly origin?: Origin }>(
  newcomers: readonly Newcomer[],
  members: readonly (Origin | undefined)[],
): Newcomer[] {
  const present = [...members];
  return newcomers.filter(({ origin }) => {
    if (isTaken(origin, present)) return false;
    present.push(origin);
    return true;
  });
}
