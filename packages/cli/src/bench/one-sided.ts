/**
 * Times accesses from rank 0 to the last rank's part of a window. The other ranks wait in a collective meanwhile, which
 * lets them serve the accesses where the backend needs that.
 */
import type { Communicator, TypedArray } from '@tutti/core';
import { countWrong, fillInput } from './check.js';
import type { BenchPlan } from './rank.js';
import type { Row } from './table.js';
import { timeOf } from './timing.js';

export const ONE_SIDED = ['put', 'get', 'fetchadd'];

type Outcome = Pick<Row, 'collective' | 'size' | 'count' | 'type' | 'op' | 'time' | 'wrong'>;

async function fetchAdd(comm: Communicator, warmUpMs: number): Promise<Outcome> {
  const win = await comm.window('u64', 1);
  const target = win.at(comm.size - 1);
  let calls = 0;
  const call = (): Promise<unknown> | undefined => {
    if (comm.rank > 0) return undefined;
    calls++;
    const handle = target.fetch('add', 0, 1n);
    return comm.capabilities.blocking ? void handle.waitSync() : handle;
  };
  const time = await timeOf(comm, call, warmUpMs);
  const wrong = comm.rank === 0 && (await target.load(0)) !== BigInt(calls) ? 1 : 0;
  await win.close();
  return { collective: 'fetchAdd', size: 8, count: 1, type: 'u64', op: 'add', time, wrong };
}

async function copy(
  comm: Communicator,
  { collective, dtype, buffers }: BenchPlan,
  bytes: number,
  warmUpMs: number,
): Promise<Outcome> {
  const model = comm.alloc(dtype, 0);
  const count = Math.floor(bytes / model.BYTES_PER_ELEMENT);
  const last = comm.size - 1;
  const win = await comm.window(dtype, comm.rank === last ? count : 0);
  const length = comm.rank === 0 ? count : 0;
  const own =
    buffers === 'alloc'
      ? comm.alloc(dtype, length)
      : new (model.constructor as new (length: number) => TypedArray)(length);
  const [source, sink] = collective === 'put' ? [own, win.local] : [win.local, own];
  fillInput(source, dtype, 0);
  const target = win.at(last);
  const call = (): Promise<unknown> | undefined =>
    comm.rank > 0 ? undefined : target[collective as 'put' | 'get'](own, 0);
  const time = await timeOf(comm, call, warmUpMs);
  const wrong = countWrong(sink, dtype, 'sum', true, (index) => [0, 1, index]);
  await win.close();
  for (const array of buffers === 'alloc' ? [model, own] : [model]) comm.free(array);
  return { collective, size: count * model.BYTES_PER_ELEMENT, count, type: dtype, op: 'none', time, wrong };
}

export async function measureOneSided(
  comm: Communicator,
  plan: BenchPlan,
  bytes: number,
  warmUpMs: number,
): Promise<Row> {
  const outcome = await (plan.collective === 'fetchadd' ? fetchAdd(comm, warmUpMs) : copy(comm, plan, bytes, warmUpMs));
  const algbw = outcome.size / outcome.time / 1000;
  const algorithm = comm.capabilities.passiveTarget ? 'passive' : 'served';
  return {
    ...outcome,
    ranks: comm.size,
    backend: comm.backend,
    algorithm,
    root: -1,
    algbw,
    busbw: algbw,
    wrong: await comm.allReduce(outcome.wrong),
  };
}
