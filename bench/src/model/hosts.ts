/** Holds the choice between two levels and a flat schedule against the model, on hosts with several ranks each. */
import type { CollectiveName } from '../../../packages/core/dist/backend/engine.js';
import { COLLECTIVES } from '../../../packages/core/dist/runtime/calls/collectives.js';
import { TYPES } from '../../../packages/core/dist/data/dtypes.js';
import { SUM } from '../../../packages/core/dist/data/ops/reduction.js';
import { ALGORITHMS } from '../../../packages/core/dist/schedules/algorithms/index.js';
import { TWO_LEVEL, twoLevel } from '../../../packages/core/dist/schedules/algorithms/two-level.js';
import { Hosts } from '../../../packages/core/dist/schedules/hosts.js';
import { select } from '../../../packages/core/dist/schedules/selection.js';
import { rounded } from '../running.js';
import { MOST_BYTES, NETWORK } from './selection.js';
import { predict } from './simulate.js';

/** Through the heap's rings, and a card of 10 Gbit/s. */
const WITHIN_HOST = { latency: 1, overhead: 3, perByte: 1 / 8000 };
const PER_CARD_BYTE = 1 / 1250;
const WITH_DATA: readonly CollectiveName[] = ['allReduce', 'reduce', 'broadcast', 'allGather', 'reduceScatter'];

export interface HostsVerdict {
  readonly collective: string;
  readonly reproducible: boolean;
  readonly hosts: number;
  readonly ranksEach: number;
  /** Of one block. */
  readonly bytes: number;
  /** What would run if the ranks knew nothing of hosts, and the two times in microseconds. */
  readonly flat: string;
  readonly flatUs: number;
  readonly twoLevelUs: number;
  readonly chosen: string;
  /** The chosen one's time over the quicker's. */
  readonly regret: number;
}

export function* judgeHosts(
  clusters: readonly (readonly [hosts: number, ranksEach: number])[],
  blockBytes: readonly number[],
): Generator<HostsVerdict> {
  for (const name of WITH_DATA) {
    const collective = COLLECTIVES[name];
    for (const [count, ranksEach] of clusters) {
      const size = count * ranksEach;
      const hosts = Hosts.of(Array.from({ length: size }, (_, rank) => Math.floor(rank / ranksEach)))!;
      const cluster = { hosts, withinHost: WITHIN_HOST, perCardByte: PER_CARD_BYTE };
      const blocks = collective.splitsInput || collective.joinsOutput ? size : 1;
      for (const bytes of blockBytes.filter((one) => one * blocks <= MOST_BYTES)) {
        const call = { collective, size, count: bytes / 4 };
        const load = { collective: name, bytes, recordBytes: 4, widens: false };
        const twoLevelUs = predict(twoLevel(hosts, load), call, NETWORK, cluster);
        for (const reproducible of collective.reduces ? [true, false] : [true]) {
          const [engine, op] = [{ inlineBytes: -1, sharesHeap: false }, collective.reduces ? SUM : undefined];
          const query = { collective, size, type: TYPES.f32, op, bytes, uneven: false, reproducible, engine };
          const [flat, chosen] = [query, { ...query, hosts }].map((one) => select('', one, undefined).algorithm);
          const flatUs = predict(ALGORITHMS.get(flat)!, call, NETWORK, cluster);
          yield {
            collective: name,
            reproducible,
            hosts: count,
            ranksEach,
            bytes,
            flat,
            flatUs: rounded(flatUs),
            twoLevelUs: rounded(twoLevelUs),
            chosen,
            regret: rounded((chosen === TWO_LEVEL ? twoLevelUs : flatUs) / Math.min(flatUs, twoLevelUs)),
          };
        }
      }
    }
  }
}
