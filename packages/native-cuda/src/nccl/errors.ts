/** Adds to an error of NCCL's what the library last logged, and the remedy where one is known. */
import { TuttiError } from '@tutti/core';
import { StatusError } from '@tutti/native-runtime';
import type { Nccl } from '../generated/nccl/index.js';
import { textOf } from '../libraries.js';

/** The ranks of a host map each other's GPU memory at their first collective, which a device cgroup forbids. */
const HIDDEN_GPUS =
  "A rank probably may not open the GPUs of its host's other ranks, as with Slurm's --gpus-per-task. " +
  'Use --gpus-per-node instead, or add --gres-flags=allow-task-sharing.';

export function explain(nccl: Nccl, thrown: unknown): Error {
  const said = thrown instanceof StatusError && thrown.statusName.startsWith('nccl') && nccl.ncclGetLastError(null);
  if (!said) return thrown as Error;
  const remedy = said.includes('invalid device ordinal') ? `. ${HIDDEN_GPUS}` : '';
  return new TuttiError('ERR_NATIVE', `${textOf(thrown)}. NCCL last said: ${said}${remedy}`, { cause: thrown });
}
