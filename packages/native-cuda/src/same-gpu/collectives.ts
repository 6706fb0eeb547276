/** Runs each collective by launches of one rank, which can reach every rank's buffers. Folds take all inputs at once, in rank order. */
import type { DeviceCall } from '@tutti/core/backend';
import type { Range } from '../gpu/copier.js';
import type { Gpu } from '../gpu/gpu.js';
import { BYTES_OF } from '../gpu/kernels.js';
import type { Stream } from '../gpu/stream.js';

/** One rank's buffers, at their addresses in this process. One that the rank does not have is at 0. */
export interface Buffers {
  readonly input: number;
  readonly output: number;
  readonly counts: readonly number[] | undefined;
}

/** `table` has room for a fold of every rank. The context must be current. */
export function launch(gpu: Gpu, stream: Stream, table: number, call: DeviceCall, ranks: readonly Buffers[]): void {
  const { collective, dtype, op, root, count, counts, scales } = call;
  const width = BYTES_OF[dtype];
  const all = [...ranks.keys()];
  const [inputs, outputs] = [ranks.map(({ input }) => input), ranks.map(({ output }) => output)];

  if (op === undefined) {
    const splits = collective === 'scatter' || collective === 'allToAll';
    const senders = collective === 'broadcast' || collective === 'scatter' ? [root] : all;
    const receivers = collective === 'gather' ? [root] : all.filter((to) => collective !== 'broadcast' || to !== root);
    const ranges: Range[] = [];
    const written = [...outputs];
    for (const from of senders) {
      let read = inputs[from];
      for (const to of receivers) {
        const bytes = width * (ranks[from].counts?.[splits ? to : from] ?? count);
        ranges.push([read, written[to], bytes]);
        written[to] += bytes;
        if (splits) read += bytes;
      }
    }
    return gpu.copier.copy(stream, ranges);
  }

  const bits = scales && new DataView(scales.buffer, scales.byteOffset);
  const fold = (length: number, sources: number[], targets: number[], prefixes = false): void =>
    gpu.kernels.fold(stream, table, {
      ...{ dtype, op, length, sources, targets, prefixes, ranks: ranks.length },
      scales: bits && sources.map((_, rank) => bits.getBigUint64(8 * rank, true)),
    });
  if (collective === 'allReduce') return fold(count, inputs, outputs);
  if (collective === 'reduce') return fold(count, inputs, [outputs[root]]);
  if (collective === 'scan') return fold(count, inputs, outputs, true);
  if (collective === 'exclusiveScan')
    return fold(all.length > 1 ? count : 0, inputs.slice(0, -1), outputs.slice(1), true);
  let at = 0;
  for (const to of all) {
    const length = counts?.[to] ?? count;
    fold(
      length,
      inputs.map((input) => input + at),
      [outputs[to]],
    );
    at += length * width;
  }
}
