/** Which algorithm runs a call whose buffers are outside host memory. */
import type { DeviceLink, Fabric } from '../../backend/device-link.js';
import type { CollectiveName } from '../../backend/engine.js';
import { isInteger, type ElementType } from '../../data/dtypes.js';
import { invalid } from '../../errors.js';
import type { KernelOp } from '../../data/ops/reduction.js';
import { ALGORITHMS } from '../../schedules/algorithms/index.js';
import { select, type Choice, type Query } from '../../schedules/selection.js';

/**
 * `own` is memory on the link's own device. `staged` is memory on any other, which passes through the host. So does
 * `passive` memory, but its device does no reductions, so its calls are those of arrays as far as a peer can tell.
 */
export type MemoryKind = 'own' | 'staged' | 'passive';

/** Whether a call on such memory differs from one on arrays, so that every rank must have that kind. */
export const differsFromHost = (memory: unknown): memory is 'own' | 'staged' =>
  memory !== undefined && memory !== 'passive';

/** An engine moves only host memory. */
const NO_ENGINE = { inlineBytes: -1, sharesHeap: false };
const FOLDED_ONCE = 'each slice is folded on one device, so all ranks get the same bits';

/** Returns the fabric that moves device memory among these world ranks, or nothing if it goes through the host. */
export function fabricAmong(
  link: DeviceLink | undefined,
  members: readonly number[],
  forced?: string,
): Fabric | undefined {
  const fabric = link?.fabricAmong?.(members);
  return forced !== undefined && fabric?.isComplete ? undefined : fabric;
}

/**
 * What `reproducible` is unless the caller says. A device may add wide floats in its own order. It would also round the
 * partial sums of narrow floats, which can overflow where the whole does not, so those keep the host's default.
 */
export const isReproducibleByDefault = (onDevice: boolean, type: ElementType): boolean =>
  !onDevice || type.kind === 'narrow';

/** An 8-bit partial result saturates so soon that these are folded in one pass even with `reproducible: false`. */
export const isEightBitFloat = ({ kind, bytes }: ElementType): boolean => kind === 'narrow' && bytes === 1;

export function selectOnDevice(where: string, query: Query, forced: string | undefined, fabric?: Fabric): Choice {
  const { collective, type, op, uneven, reproducible } = query;
  if (forced !== undefined && !ALGORITHMS.has(forced))
    throw invalid(`${where}: \`algorithm\` '${forced}' cannot run this call: it is for buffers in host memory.`);
  // Integers are the only data whose every reduction has the same bits in any library.
  const anyBits = op === undefined || !reproducible || isInteger(type);
  if (forced === undefined && ((anyBits && !uneven) || fabric?.isComplete)) {
    const has = fabric?.has(collective.name as CollectiveName, type.name, op?.kind as KernelOp | undefined);
    if (has) return { algorithm: fabric!.library, reason: 'the library has this call' };
  }
  const inOnePass = reproducible || (forced === undefined && isEightBitFloat(type));
  const choice = select(where, { ...query, reproducible: inOnePass, engine: NO_ENGINE }, forced);
  const foldsEverywhere = collective.name === 'allReduce' && choice.algorithm === 'direct';
  const devicesMayDiffer = fabric === undefined && !reproducible && forced === undefined;
  return foldsEverywhere && devicesMayDiffer ? { algorithm: 'rs-ag', reason: FOLDED_ONCE } : choice;
}
