/** Runs programs in turns, and checks that they get the same result. */
import { rounded, runAlone } from '../running.js';

/** Sums over ranks round differently from a single loop's. */
const TOLERANCE = 1e-6;

/** What each program prints: a number that depends on all its work, and the time of each pass. */
export interface Report {
  readonly result: number;
  readonly ms: readonly number[];
}

/** Runs the commands in turns, checks that all get the same result, and gives each one's reports. */
export async function inTurns(commands: readonly string[][], rounds: number): Promise<Report[][]> {
  const reports = commands.map((): Report[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [i, command] of commands.entries()) {
      const report = JSON.parse(/\{"result".*\}/.exec(await runAlone(command))![0]) as Report;
      reports[i].push(report);
      const { result } = reports[0][0];
      if (!(Math.abs(report.result / result - 1) < TOLERANCE))
        throw new Error(`${command.join(' ')} gave ${report.result}, but ${commands[0].join(' ')} gave ${result}.`);
    }
  }
  return reports;
}

export function row(program: string, on: string, tuttiMs: number, against: string, otherMs: number): object {
  return {
    program,
    on,
    tuttiMs: rounded(tuttiMs),
    against,
    otherMs: rounded(otherMs),
    speedUp: rounded(otherMs / tuttiMs),
  };
}
