/**
 * NCCL listens on an outward interface, with no authentication, even for a job on one host. So such a job sets
 * NCCL_SOCKET_IFNAME to loopback. NCCL reads the variable once, and so the first job of a process decides for all.
 */
import { native } from '../native.js';

const INTERFACE = 'NCCL_SOCKET_IFNAME';
/** Holds a process's id and its decision. It is a variable so that every thread sees it, and a child process too. */
const DECISION = 'TUTTI_NCCL_INTERFACE_DECISION';
const [LOOPBACK, OUTWARD] = [`${process.pid} loopback`, `${process.pid} outward`];

/** Whether Tutti has kept this process's NCCL from reaching other hosts. */
export const isBoundToLoopback = (): boolean => native().getVariable(DECISION) === LOOPBACK;

/** A job across hosts calls this as it opens, and one on a single host only before it first uses NCCL. */
export function decideInterface(oneHost: boolean): void {
  const { getVariable, setVariable } = native();
  const decision = getVariable(DECISION);
  if (decision === LOOPBACK || decision === OUTWARD) return;
  const given = getVariable(INTERFACE) ?? process.env[INTERFACE];
  const isParentsDefault = given === 'lo' && decision?.endsWith(' loopback');
  if (given !== undefined && !isParentsDefault) return setVariable(INTERFACE, given);
  setVariable(INTERFACE, oneHost ? 'lo' : undefined);
  setVariable(DECISION, oneHost ? LOOPBACK : OUTWARD);
}
