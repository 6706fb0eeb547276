/** The job, which the server and every tab run alike. Each tab adds the gradient of its own digits at every step. */
import { elastic, type Communicator, type InitOptions } from '@tutti/core';
import { shuffled, type Digit } from '../mnist/digits.js';
import { Network, WEIGHTS } from '../mnist/network.js';
import { afterRound, NO_PROGRESS, type Progress, type Report } from './progress.js';

const DIGITS_PER_TAB = 16;
const STEPS_PER_ROUND = 4;
const LEARNING_RATE = 0.1;
/** A tab that is silent for this long is left out. */
const TIMEOUT_MS = 10_000;

/** What differs between the server and a tab. */
export interface Role {
  /** This rank's share of the training digits. The server has none. */
  readonly digits: readonly Digit[];
  /** Called whenever the job's ranks have changed. */
  joined?(comm: Communicator, tabs: number): void;
  /** Called before each round, and while there are no tabs. The other ranks wait for it. */
  pace?(): Promise<unknown>;
  describe(network: Network): Pick<Report, 'tab' | 'accuracy'>;
  show(progress: Progress): void;
}

/** FNV-1a, over the weights' bits. */
function checksumOf({ weights }: Network): string {
  const hash = new Uint32Array(weights.buffer).reduce((sum, word) => Math.imul(sum ^ word, 0x01000193), 0x811c9dc5);
  return (hash >>> 0).toString(16).padStart(8, '0');
}

/** Trains until this rank is stopped, or loses its job. */
export async function train(options: InitOptions, role: Role): Promise<never> {
  const network = new Network(1);
  const gradient = new Float32Array(WEIGHTS);
  let progress = NO_PROGRESS;

  /** Returns the mean loss of this rank's digits. */
  async function round(comm: Communicator, tabs: number): Promise<number> {
    const digits = shuffled(role.digits, progress.step);
    let loss = 0;
    for (let step = 0; step < STEPS_PER_ROUND; step++) {
      gradient.fill(0);
      for (const digit of digits.splice(0, DIGITS_PER_TAB)) loss += network.accumulate(digit, gradient);
      await comm.allReduce(gradient);
      network.descend(gradient, LEARNING_RATE / (tabs * DIGITS_PER_TAB));
    }
    return loss / (STEPS_PER_ROUND * DIGITS_PER_TAB);
  }

  const save = (): { weights: Float32Array; progress: Progress } => ({ weights: network.weights, progress });
  const restore = (saved: ReturnType<typeof save>): void => {
    network.weights.set(saved.weights);
    progress = saved.progress;
  };

  // The body starts again, from the last commit, whenever a tab comes or goes.
  return elastic({ ...options, timeoutMs: TIMEOUT_MS, save, restore }, async (comm, commit) => {
    const tabs = await comm.allReduce(Number(role.digits.length > 0));
    role.joined?.(comm, tabs);
    for (;;) {
      await role.pace?.();
      if (tabs > 0) {
        const loss = await round(comm, tabs);
        const own: Report = { ...role.describe(network), loss, checksum: checksumOf(network) };
        const reports = await comm.allGatherObject(own);
        progress = afterRound(progress, STEPS_PER_ROUND, STEPS_PER_ROUND * DIGITS_PER_TAB * tabs, reports);
        role.show(progress);
      }
      await commit();
    }
  });
}
