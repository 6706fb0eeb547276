/** Any array collective, from a description: its buffers, its call, and what the reference says that it must give. */
import type {
  AlgorithmName,
  CollectiveName,
  Communicator,
  Data,
  DType,
  Handle,
  ReduceOptions,
  TypedArray,
} from '@tutti/core';
import { INTEGERS, reduce, same, store, type OpName } from '../reference/arithmetic.js';
import { fillPeriodic, PERIOD, valueAt, type Flavour } from '../reference/data.js';
import type { Elements, Value } from '../reference/values.js';
import { ok } from './expect.js';
import { ranksOf } from './scenario.js';

export type ArrayCollective = Exclude<CollectiveName, 'barrier'>;
export type Buffers = 'plain' | 'alloc' | 'mixed';
export type Place = 'in' | 'out' | 'fresh';

interface Layout {
  readonly reduces?: boolean;
  /** Whether the input has a block for each rank. */
  readonly splits?: boolean;
  /** Whether the output has a block from each rank. */
  readonly joins?: boolean;
  /** Whether data goes to the root or comes from it. */
  readonly root?: 'to' | 'from';
}

export interface Spec {
  readonly collective: ArrayCollective;
  /** A block's length, and with `uneven` the longest. */
  readonly count: number;
  readonly uneven?: boolean;
  readonly dtype?: DType;
  readonly op?: OpName;
  /** `mixed` differs by rank, and between the input and the output. */
  readonly buffers?: Buffers;
  /** In place, with `out`, or with the output left to the call. */
  readonly place?: Place;
  /** How many guard elements come before the input. */
  readonly offset?: number;
  readonly root?: number;
  readonly flavour?: Flavour;
  readonly salt?: number;
  readonly algorithm?: AlgorithmName;
  readonly reproducible?: boolean;
}

/** The options of all the array collectives together. */
export interface AnyOptions<Buffer> extends ReduceOptions {
  root?: number;
  out?: Buffer;
  counts?: number[];
  sendCounts?: number[];
  recvCounts?: number[];
}

/** Calls a collective whose name and dtype are known only at run time, which no one of its signatures allows. */
export function callByName<Buffer extends Data>(
  comm: Communicator,
  name: ArrayCollective,
  data: Buffer | undefined,
  options: AnyOptions<Buffer>,
): Handle<Buffer | undefined> {
  return (comm[name] as (data: unknown, options: unknown) => Handle<Buffer | undefined>)(data, options);
}

type Result = TypedArray | undefined;

export interface Prepared {
  readonly data: Result;
  readonly options: AnyOptions<TypedArray>;
  readonly start: () => Handle<Result>;
  /** Checks the result and the guards, and frees the buffers. The promise is that of an op's disposal. */
  readonly check: (result: Result) => Promise<void> | undefined;
  /** For a call that is made again: checks one round's result, and gives the next round other data. */
  readonly verify: (result: Result) => void;
  readonly refill: (salt: number) => void;
}

/** How each array collective lays out its data. */
export const COLLECTIVES: Readonly<Record<ArrayCollective, Layout>> = {
  allReduce: { reduces: true },
  reduce: { reduces: true, root: 'to' },
  broadcast: { root: 'from' },
  allGather: { joins: true },
  gather: { joins: true, root: 'to' },
  scatter: { splits: true, root: 'from' },
  reduceScatter: { reduces: true, splits: true },
  allToAll: { splits: true, joins: true },
  scan: { reduces: true },
  exclusiveScan: { reduces: true },
};

export const COLLECTIVE_NAMES = Object.keys(COLLECTIVES) as readonly ArrayCollective[];

interface ArrayClass {
  new (length: number): TypedArray;
  new (buffer: ArrayBufferLike): TypedArray;
}

export const classOf = (array: TypedArray): ArrayClass => array.constructor as ArrayClass;

const sum = (counts: number[]): number => counts.reduce((a, b) => a + b, 0);

type Periodic = (index: number) => Value;

const MAX_TABLES = 512;
const tables = new Map<string, Value[]>();

/** Most calls share their data and their results with a recent one, so each value is worked out once for its `key`. */
function remembered(key: string, at: Periodic): Periodic {
  if (tables.size >= MAX_TABLES) tables.clear();
  const table = tables.get(key) ?? new Array<Value>(PERIOD);
  tables.set(key, table);
  return (index) => {
    table[index % PERIOD] ??= at(index);
    return table[index % PERIOD];
  };
}

/** Compares bytes, which saves comparing elements. That is slow in a loop that has seen every class of array. */
function sameBytes(a: TypedArray, b: TypedArray): boolean {
  const [left, right] = [a, b].map((array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
  if (globalThis.Buffer !== undefined) return Buffer.compare(left, right) === 0;
  for (let i = 0; i < left.length; i++) if (left[i] !== right[i]) return false;
  return left.length === right.length;
}

/** An array at an odd offset, with guard elements on both sides that no call may change. */
class Guarded {
  readonly array: TypedArray;
  readonly free: () => void;
  readonly isIntact: () => boolean;

  constructor(comm: Communicator, dtype: DType, length: number, kind: Buffers, offset: number) {
    const allocated = comm.alloc(dtype, kind === 'alloc' ? offset + length + 9 : 0);
    const whole = kind === 'alloc' ? allocated : new (classOf(allocated))(offset + length + 9);
    const guard = store(dtype, 3);
    const elements: Elements & { fill(value: Value): unknown } = whole;
    elements.fill(guard);
    this.array = whole.subarray(offset, offset + length);
    this.free = () => comm.free(allocated);
    this.isIntact = () =>
      [...whole.subarray(0, offset), ...whole.subarray(offset + length)].every((value) => value === guard);
  }
}

/** Makes this rank's buffers for a call, which is yet to be started. */
export function prepare(comm: Communicator, spec: Spec): Prepared {
  const { rank, size } = comm;
  const { collective, dtype = 'f32', op = 'sum', count, uneven, buffers = 'plain', place = 'out', offset = 1 } = spec;
  const { flavour = 'mixed', algorithm, reproducible } = spec;
  const { reduces, splits, joins, root: rooted } = COLLECTIVES[collective];
  const root = (spec.root ?? size - 1) % size;
  const ranks = ranksOf(comm);
  let { salt = 0 } = spec;
  let inputs: Periodic[] = [];
  const dataKey = (): string => `${dtype} ${flavour} ${salt}`;
  const inputOf = (from: number): Periodic => {
    inputs[from] ??= remembered(`${dataKey()} ${from}`, (index) => valueAt(dtype, flavour, salt, from, index));
    return inputs[from];
  };

  // The block that `from` has for `to`.
  const countOf = (from: number, to: number): number =>
    uneven && (splits || joins)
      ? Math.floor((count * (((joins ? from : 0) * 3 + (splits ? to : 0) * 2 + 1) % 5)) / 4)
      : count;
  const sendCounts = (from: number): number[] =>
    splits ? ranks.map((to) => countOf(from, to)) : [countOf(from, rank)];
  const recvCounts = joins ? ranks.map((from) => countOf(from, rank)) : [countOf(root, rank)];
  const startIn = (from: number): number => (splits ? sum(sendCounts(from).slice(0, rank)) : 0);
  const inLength = sum(sendCounts(rank));
  const outLength = sum(recvCounts);

  const kind = (which: number): Buffers => (buffers !== 'mixed' ? buffers : (rank >> which) % 2 ? 'plain' : 'alloc');
  const inPlace = collective === 'broadcast' || (place === 'in' && !(uneven && splits && joins));
  const held = inPlace
    ? [new Guarded(comm, dtype, Math.max(inLength, outLength), kind(0), offset)]
    : [inLength, outLength].map((length, which) => new Guarded(comm, dtype, length, kind(which), offset + 2 * which));
  let data = held[0].array;
  let out = held.at(-1)!.array;
  if (inPlace && joins && !splits) data = out.subarray(sum(recvCounts.slice(0, rank))).subarray(0, inLength);
  if (inPlace && splits && !joins) out = data.subarray(startIn(rank)).subarray(0, outLength);
  fillPeriodic(data, 0, inLength, inputOf(rank));
  let before = data.slice();

  const scalars = ranks.map((from) => (INTEGERS.includes(dtype) ? from + 2 : 0.3 * from - 0.7));
  const preMulSum = op === 'preMulSum' && reduces ? comm.preMulSum(scalars[rank], dtype) : undefined;
  const omitsOut =
    collective === 'broadcast' || (splits || joins ? place === 'fresh' && collective !== 'scatter' : inPlace);
  const options: AnyOptions<TypedArray> = {
    algorithm,
    reproducible,
    ...(reduces && { op: op === 'preMulSum' ? preMulSum : op }),
    ...(rooted && { root }),
    ...(!omitsOut && { out }),
  };
  if (uneven && splits && joins) Object.assign(options, { sendCounts: sendCounts(rank), recvCounts });
  else if (uneven && (splits || joins)) options.counts = splits ? sendCounts(rank) : recvCounts;

  function expected(): TypedArray {
    const all = new (classOf(data))(outLength);
    const end = collective === 'scan' ? rank + 1 : collective === 'exclusiveScan' ? rank : size;
    const folded = remembered(`${dataKey()} ${op} of ${end}`, (index) =>
      reduce(
        dtype,
        op,
        ranks.slice(0, end).map((from) => inputOf(from)(index)),
        scalars,
      ),
    );
    recvCounts.forEach((length, block) => {
      const from = joins ? block : root;
      const source = reduces ? folded : inputOf(from);
      const start = startIn(from);
      fillPeriodic(all, sum(recvCounts.slice(0, block)), length, (i) => source(start + i));
    });
    return all;
  }

  function compare(actual: Result, wanted: TypedArray, what: string): void {
    ok(actual?.length === wanted.length, `${what} has ${wanted.length} elements`);
    if (sameBytes(actual, wanted)) return;
    for (let i = 0; i < wanted.length; i++) {
      const a = actual[i];
      const b = wanted[i];
      if ((a === b && a !== 0) || same(dtype, a, b)) continue;
      throw new Error(
        `${what}[${i}] is ${a}, where a plain loop gives ${b}, on rank ${rank} of ${size} in ${JSON.stringify(spec)}`,
      );
    }
  }

  function verify(result: Result): void {
    const receives = rooted !== 'to' || rank === root;
    if (receives) compare(result, expected(), 'the result');
    const returned = !receives ? undefined : omitsOut && (splits || joins) ? result : out;
    ok(result === returned, `${collective} resolves to the buffer that it wrote`);
    if (!inPlace || !receives) compare(data, before, 'the input');
  }

  const given = collective === 'scatter' && rank !== root ? undefined : data;
  return {
    data: given,
    options,
    verify,
    refill(newSalt) {
      [salt, inputs] = [newSalt, []];
      fillPeriodic(data, 0, inLength, inputOf(rank));
      before = data.slice();
    },
    start: () => callByName(comm, collective, given, options),
    check(result) {
      verify(result);
      ok(
        held.every((buffer) => buffer.isIntact()),
        `nothing is written outside the buffers in ${JSON.stringify(spec)}`,
      );
      for (const buffer of held) buffer.free();
      return preMulSum?.dispose();
    },
  };
}

/** Makes one call, and checks it. */
export async function exercise(comm: Communicator, spec: Spec): Promise<void> {
  const { start, check } = prepare(comm, spec);
  await check(await start());
}

/** Every array collective once. */
export async function exerciseAll(comm: Communicator, spec: Omit<Spec, 'collective'>): Promise<void> {
  for (const collective of COLLECTIVE_NAMES) await exercise(comm, { collective, ...spec });
}
