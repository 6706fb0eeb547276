/**
 * A launcher's variables reach every descendant of the process that it starts. The first of them to join is the rank: that
 * may be the child of a wrapper. It leaves a mark in its environment, so that its own children do not claim the rank too.
 */
import { threadId } from 'node:worker_threads';

const MARK = 'TUTTI_RANK_TAKEN';
const SELF = `${process.pid}.${threadId}`;
/** An ancestor's mark. A second copy of core in this thread may find the first copy's, which does not count. */
const INHERITED = process.env[MARK]?.startsWith(`${SELF} `) === false ? process.env[MARK] : '';

/** The environment for the ranks of a new job. If a rank starts that job, they must not try to join its own. */
export function envForRanks(): NodeJS.ProcessEnv {
  return process.env[MARK] ? { ...process.env, [MARK]: '', TUTTI_JOIN: '' } : process.env;
}

/** The variables that give a process its rank, under any launcher. If a parent changes one, it means its child to be a rank. */
const RANK_VARIABLES =
  /^(TUTTI_(RANK|WORLD_SIZE|RENDEZVOUS|JOIN)|(PMI_|OMPI_COMM_WORLD_)?RANK|SLURM_PROCID|JOB_COMPLETION_INDEX)$/;

function rankVariables(): string | undefined {
  const names = Object.keys(process.env).filter((name) => RANK_VARIABLES.test(name));
  return (
    names
      .sort()
      .map((name) => `${name}=${process.env[name]}`)
      .join(' ') || undefined
  );
}

export function takeRank(): void {
  const own = rankVariables();
  if (own !== undefined && !isRankInherited()) process.env[MARK] = `${SELF} ${own}`;
}

export const descendsFromRank = (): boolean => INHERITED !== '';

/** Whether the variables that give this process a rank are only those of a rank that started it. */
export function isRankInherited(): boolean {
  return descendsFromRank() && INHERITED.replace(/^\S+ /, '') === rankVariables();
}
