/** Checks the choice between two levels and a flat schedule against the model, on hosts with several ranks each. */
import type { CollectiveName } from '../../../packages/core/dist/backend/engine.js';
import { COLLECTIVES } from '../../../packages/core/dist/runtime/calls/collectives.js';
import { TYPES } from '../../../packages/core/dist/data/dtypes.js';
import { SUM } from '../../../packages/core/dist/data/ops/reduction.js';
import { ALGORITHMS } from '../../../packages/core/dist/schedules/algorithms/index.js';
import { TWO_LEVEL, twoLevel } from '../../../packages/core/dist/schedules/algorithms/two-level.js';
import { Hosts } from '../../../packages/core/dist/schedules/hosts.js';
import { select } from '../../../packages/core/dist/schedules/selection.js';
import { rounded } from '../running.js';
import { MAX_BYTES, NETWORK } from './selection.js';
import { predict } from './simulate.js';

/** The costs of a message through the heap's rings. */
const WITHIN_HOST = { latency: 1, overhead: 3, perByte: 1 / 8000 };
/** The microseconds that a byte takes on a network interface of 10 Gbit/s. */
const PER_NIC_BYTE = 1 / 1250;
const WITH_DATA: readonly CollectiveName[] = ['allReduce', 'reduce', 'broadcast', 'allGather', 'reduceScatter'];

export interface HostsVerdict {
  readonly collective: string;
  readonly reproducible: boolean;
  readonly hosts: number;
  readonly ranksEach: number;
  /** The size of one block. */
  readonly bytes: number;
  /** What would run if the ranks knew nothing of hosts, and the two times in microseconds. */
  readonly flat: string;
  readonly flatUs: number;
  readonly twoLevelUs: number;
  readonly chosen: string;
  /** The chosen algorithm's time divided by the faster one's. */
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
      const cluster = { hosts, withinHost: WITHIN_HOST, perNicByte: PER_NIC_BYTE };
      const blocks = collective.splitsInput || collective.joinsOutput ? size : 1;
      for (const bytes of blockBytes.filter((one) => one * blocks <= MAX_BYTES)) {
        const call = { collective, size, count: bytes / 4 };
        const load = { collective: name, bytes, recordBytes: 4, widens: false };
        const twoLevelUs = predict(twoLevel(hosts, load), call, NETWORK, cluster);
        for (const reproducible of collective.reduces ? [true, false] : [true]) {
          const engine = { inlineBytes: -1, sharesHeap: false };
          const op = collective.reduces ? SUM : undefined;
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
