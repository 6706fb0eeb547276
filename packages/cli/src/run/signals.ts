import { constants } from 'node:os';

const known = (...signals: NodeJS.Signals[]): NodeJS.Signals[] =>
  signals.filter((signal) => signal in constants.signals);

/** These end the job. */
export const ENDING = known('SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGBREAK');
/** Schedulers send these ahead of a time limit. They go to the ranks, and the job goes on. */
export const WARNING = known('SIGUSR1', 'SIGUSR2', 'SIGALRM', 'SIGURG', 'SIGXCPU');

export const statusOfSignal = (signal: string): number => 128 + (constants.signals[signal as NodeJS.Signals] ?? 0);
