/** One rank of `tutti bench`. */
import type { AlgorithmName, Communicator, DType, Op, TypedArray } from '@tutti/core';
import { countWrong, fillInput } from './check.js';
import { MEASURED } from './collectives.js';
import { measureOneSided, ONE_SIDED } from './one-sided.js';
import { stepThrough, turnsFor, VARIED_COUNT } from './step.js';
import { formatRow, HEADER, type Row } from './table.js';
import { FIRST_WARM_UP_MS, timeOf, WARM_UP_MS } from './timing.js';

export interface BenchPlan {
  readonly collective: string;
  readonly sizes: readonly number[];
  readonly dtype: DType;
  /** If `op` or `root` is not given, it changes from call to call under `--pattern step`. */
  readonly op: (Op & string) | undefined;
  readonly root: number | undefined;
  readonly buffers: 'alloc' | 'plain';
  readonly pattern: 'step' | 'repeat';
  readonly algorithm: AlgorithmName | undefined;
  readonly reproducible: boolean;
  /** What to call the ranks in the table's heading. Without it, no table is printed. */
  readonly heading: string | undefined;
}

async function measure(comm: Communicator, plan: BenchPlan, bytes: number, warmUpMs: number): Promise<Row> {
  const { rank, size: ranks, backend } = comm;
  const { dtype, op = 'sum', root = 0, buffers, algorithm, reproducible } = plan;
  const measured = MEASURED.get(plan.collective)!;
  const { name, blocks, reduces, rooted } = measured;
  const model = comm.alloc(dtype, 0);
  const parts = blocks.includes(true) ? ranks : 1;
  const count = Math.floor(bytes / model.BYTES_PER_ELEMENT / parts);
  const Plain = model.constructor as new (length: number) => TypedArray;
  const turns = Array.from({ length: plan.pattern === 'step' ? turnsFor(bytes) : 1 }, (_, turn) => {
    const [data, out] = blocks
      .map((many) => (many ? ranks : 1) * (count < VARIED_COUNT ? count : count - turn))
      .map((length) => (buffers === 'alloc' ? comm.alloc(dtype, length) : new Plain(length)));
    fillInput(data, dtype, rank);
    const varied = { op: plan.op ?? (turn % 2 === 0 ? 'sum' : 'max'), root: plan.root ?? turn % ranks };
    return { data, out, call: measured.bind({ comm, data, out, algorithm, reproducible, ...varied }) };
  });

  const [{ data, out, call }] = turns;
  const receives = rooted === 'to' ? rank === root : name !== 'broadcast' || rank !== root;
  const check = async (): Promise<number> => {
    new Uint8Array(out.buffer, out.byteOffset, out.byteLength).fill(0xa5);
    await call();
    return receives
      ? countWrong(out, dtype, reduces ? op : 'sum', reproducible, (i) => measured.origin(i, count, rank, ranks, root))
      : 0;
  };
  const wrong = await comm.allReduce(await check());
  const time = await timeOf(comm, plan.pattern === 'step' ? stepThrough(turns) : call, warmUpMs);
  const chosen = comm.explain(name, {
    dtype,
    count: data.length,
    op: reduces ? op : undefined,
    algorithm,
    reproducible,
  });
  const allocated = buffers === 'alloc' ? turns.flatMap((turn) => [turn.data, turn.out]) : [];
  for (const array of [model, ...allocated]) comm.free(array);

  const size = count * parts * model.BYTES_PER_ELEMENT;
  const algbw = size / time / 1000;
  const what = { collective: name, ranks, backend, algorithm: chosen.algorithm, size, count, type: dtype };
  return {
    ...what,
    op: reduces ? op : 'none',
    root: rooted ? root : -1,
    time,
    algbw,
    busbw: algbw * measured.busFactor(ranks),
    wrong,
  };
}

export default async function bench(comm: Communicator, plan: BenchPlan): Promise<Row[]> {
  const print = comm.rank === 0 && plan.heading !== undefined ? console.log : (): void => undefined;
  const rows: Row[] = [];
  for (const bytes of plan.sizes) {
    const measureRow = ONE_SIDED.includes(plan.collective) ? measureOneSided : measure;
    const row = await measureRow(comm, plan, bytes, rows.length === 0 ? FIRST_WARM_UP_MS : WARM_UP_MS);
    rows.push(row);
    if (rows.length === 1)
      print(
        `# ${row.collective} on ${comm.size} ${plan.heading}, ${comm.backend}, ${plan.buffers} buffers, out of place, by ${plan.pattern}\n${HEADER}`,
      );
    print(formatRow(row));
  }
  return rows;
}
