/** Who started a process, which tells a job's own ranks and their replacements from those of another job. */

/** One of the ranks that a job starts with. A replacement fills its predecessor's slot. */
export interface Slot {
  /** A hash of the command line and of the launcher's name for the job, in hexadecimal. A replacement has the same key. */
  readonly key: string;
  readonly rank: number;
  readonly size: number;
  /** The part of the job that one command starts: all the ranks of a `tutti run`, or else this rank alone. */
  readonly part: number;
  /** An id that is unique to that command. */
  readonly command: string;
  /** A replacement may be started before its predecessor has ended, as a pod may, and so waits for the slot. */
  readonly mayOverlap: boolean;
}

export interface Origin {
  /** No two living processes have the same name. Under `tutti run`, a replacement has its predecessor's. */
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

/** The joiners whose slots neither a member nor an earlier one of them has taken. */
export function withFreeSlots<Joiner extends { readonly origin?: Origin }>(
  joiners: readonly Joiner[],
  members: readonly (Origin | undefined)[],
): Joiner[] {
  const present = [...members];
  return joiners.filter(({ origin }) => {
    if (isTaken(origin, present)) return false;
    present.push(origin);
    return true;
  });
}
