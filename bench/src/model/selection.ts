/** Checks the selection table against the model: for each call, what the table picks and what the model would. */
import { COLLECTIVES } from '../../../packages/core/dist/runtime/calls/collectives.js';
import { TYPES } from '../../../packages/core/dist/data/dtypes.js';
import { SUM } from '../../../packages/core/dist/data/ops/reduction.js';
import { ALGORITHMS } from '../../../packages/core/dist/schedules/algorithms/index.js';
import { select } from '../../../packages/core/dist/schedules/selection.js';
import { rounded } from '../running.js';
import { predict, type Network } from './simulate.js';

/** The overhead and the rates are those measured on the TCP link. The latency is that of a switched Ethernet. */
export const NETWORK: Network = { latency: 25, overhead: 12, perByte: 1 / 2200, perLocalByte: 1 / 10_000 };
/** The largest buffer that is modelled. */
export const MAX_BYTES = 2 ** 30;

export interface Verdict {
  readonly collective: string;
  readonly reproducible: boolean;
  readonly ranks: number;
  /** The size of one block. */
  readonly bytes: number;
  readonly chosen: string;
  readonly best: string;
  /** The chosen algorithm's time divided by the best one's. */
  readonly regret: number;
}

export function* judge(worlds: readonly number[], blockBytes: readonly number[]): Generator<Verdict> {
  for (const collective of Object.values(COLLECTIVES).filter(({ from }) => from !== 'none')) {
    const blocks = collective.splitsInput || collective.joinsOutput;
    for (const size of worlds) {
      for (const bytes of blockBytes.filter((one) => one * (blocks ? size : 1) <= MAX_BYTES)) {
        const able = [...ALGORITHMS.values()].filter(({ builds }) => collective.name in builds);
        const times = new Map(
          able.map((one) => [one.name, predict(one, { collective, size, count: bytes / 4 }, NETWORK)]),
        );
        for (const reproducible of collective.reduces ? [true, false] : [true]) {
          const engine = { inlineBytes: -1, sharesHeap: false };
          const op = collective.reduces ? SUM : undefined;
          const { algorithm: chosen } = select(
            '',
            { collective, size, type: TYPES.f32, op, bytes, uneven: false, reproducible, engine },
            undefined,
          );
          const allowed = able.filter(({ order }) => !collective.reduces || !reproducible || order !== 'any');
          const [best] = allowed.map(({ name }) => name).sort((a, b) => times.get(a)! - times.get(b)!);
          yield {
            collective: collective.name,
            reproducible,
            ranks: size,
            bytes,
            chosen,
            best,
            regret: rounded(times.get(chosen)! / times.get(best)!),
          };
        }
      }
    }
  }
}
