// Any array collective, from a description: its buffers, its call, and what the reference says that it must give.
import { INTEGERS, reduce, same, store } from '../reference/arithmetic.js';
import { fillPeriodic, PERIOD, valueAt } from '../reference/data.js';
import { ok } from './expect.js';

export const COLLECTIVES = {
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

const sum = (counts) => counts.reduce((a, b) => a + b, 0);

let recent = {};

/** Most calls in a row share their data, so it is worked out once. */
function inputsOf(dtype, flavour, salt) {
  const key = `${dtype} ${flavour} ${salt}`;
  if (recent.key !== key) recent = { key, ofRank: [] };
  const { ofRank } = recent;
  return (rank, index) =>
    ((ofRank[rank] ??= new Array(PERIOD))[index % PERIOD] ??= valueAt(dtype, flavour, salt, rank, index));
}

/** A shortcut past comparing elements, which is slow in a loop that has seen every class of array. */
function sameBytes(a, b) {
  const [left, right] = [a, b].map((array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
  return globalThis.Buffer?.compare(left, right) === 0;
}

/** An array at an odd offset, with guard elements on both sides that no call may change. */
class Guarded {
  constructor(comm, dtype, length, kind, offset) {
    const whole = comm.alloc(dtype, kind === 'alloc' ? offset + length + 9 : 0);
    this.free = () => comm.free(whole);
    this.whole = kind === 'alloc' ? whole : new whole.constructor(offset + length + 9);
    this.guard = store(dtype, 3);
    this.array = this.whole.fill(this.guard).subarray(offset, offset + length);
    this.isIntact = () =>
      [...this.whole.subarray(0, offset), ...this.whole.subarray(offset + length)].every(
        (value) => value === this.guard,
      );
  }
}

/**
 * `count` is a block's length, and with `uneven` the longest. `buffers` is plain, alloc or mixed.
 * `place` is `in`, `out`, or `fresh` to leave `out` to the call. Returns `start` and `check`,
 * and for a call that is made again, `verify` and `refill`.
 */
export function prepare(comm, spec) {
  const { rank, size } = comm;
  const { collective, dtype = 'f32', op = 'sum', count, uneven, buffers = 'plain', place = 'out', offset = 1 } = spec;
  const { flavour = 'mixed', salt = 0, algorithm, reproducible } = spec;
  const { reduces, splits, joins, root: rooted } = COLLECTIVES[collective];
  const root = (spec.root ?? size - 1) % size;
  const ranks = [...Array(size).keys()];
  let input = inputsOf(dtype, flavour, salt);

  // The block that `from` has for `to`.
  const countOf = (from, to) =>
    uneven && (splits || joins)
      ? Math.floor((count * (((joins ? from : 0) * 3 + (splits ? to : 0) * 2 + 1) % 5)) / 4)
      : count;
  const sendCounts = (from) => (splits ? ranks.map((to) => countOf(from, to)) : [countOf(from, rank)]);
  const recvCounts = joins ? ranks.map((from) => countOf(from, rank)) : [countOf(root, rank)];
  const startIn = (from) => (splits ? sum(sendCounts(from).slice(0, rank)) : 0);
  const [inLength, outLength] = [sum(sendCounts(rank)), sum(recvCounts)];

  const kind = (which) => (buffers === 'mixed' ? ['alloc', 'plain'][(rank >> which) % 2] : buffers);
  const inPlace = collective === 'broadcast' || (place === 'in' && !(uneven && splits && joins));
  const held = inPlace
    ? [new Guarded(comm, dtype, Math.max(inLength, outLength), kind(0), offset)]
    : [inLength, outLength].map((length, which) => new Guarded(comm, dtype, length, kind(which), offset + 2 * which));
  let [data, out] = [held[0].array, held.at(-1).array];
  if (inPlace && joins && !splits) data = out.subarray(sum(recvCounts.slice(0, rank))).subarray(0, inLength);
  if (inPlace && splits && !joins) out = data.subarray(startIn(rank)).subarray(0, outLength);
  fillPeriodic(data, 0, inLength, (i) => input(rank, i));
  let before = data.slice();

  const scalars = ranks.map((from) => (INTEGERS.includes(dtype) ? from + 2 : 0.3 * from - 0.7));
  const preMulSum = op === 'preMulSum' && reduces ? comm.preMulSum(scalars[rank], dtype) : undefined;
  const omitsOut =
    collective === 'broadcast' || (splits || joins ? place === 'fresh' && collective !== 'scatter' : inPlace);
  const options = {
    algorithm,
    reproducible,
    ...(reduces && { op: preMulSum ?? op }),
    ...(rooted && { root }),
    ...(!omitsOut && { out }),
  };
  if (uneven && splits && joins) Object.assign(options, { sendCounts: sendCounts(rank), recvCounts });
  else if (uneven && (splits || joins)) options.counts = splits ? sendCounts(rank) : recvCounts;

  function expected() {
    const all = new data.constructor(outLength);
    const end = { scan: rank + 1, exclusiveScan: rank }[collective] ?? size;
    const folded = (i) =>
      reduce(
        dtype,
        op,
        ranks.slice(0, end).map((from) => input(from, startIn(from) + i)),
        scalars,
      );
    recvCounts.forEach((length, block) => {
      const from = joins ? block : root;
      fillPeriodic(
        all,
        sum(recvCounts.slice(0, block)),
        length,
        reduces ? folded : (i) => input(from, startIn(from) + i),
      );
    });
    return all;
  }

  function compare(actual, wanted, what) {
    ok(actual.length === wanted.length, `${what} has ${wanted.length} elements`);
    if (sameBytes(actual, wanted)) return;
    for (let i = 0; i < wanted.length; i++) {
      const [a, b] = [actual[i], wanted[i]];
      if ((a === b && a !== 0) || same(dtype, a, b)) continue;
      throw new Error(`${what}[${i}] on rank ${rank} of ${size} is ${a}, not ${b}, in ${JSON.stringify(spec)}`);
    }
  }

  function verify(result) {
    const receives = rooted !== 'to' || rank === root;
    if (receives) compare(result, expected(), 'the result');
    const returned = !receives ? undefined : omitsOut && (splits || joins) ? result : out;
    ok(result === returned, `${collective} resolves to the buffer that it wrote`);
    if (!inPlace || !receives) compare(data, before, 'the input');
  }

  return {
    verify,
    refill(newSalt) {
      input = inputsOf(dtype, flavour, newSalt);
      fillPeriodic(data, 0, inLength, (i) => input(rank, i));
      before = data.slice();
    },
    start: () => comm[collective](collective === 'scatter' && rank !== root ? undefined : data, options),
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

export async function exercise(comm, spec) {
  const { start, check } = prepare(comm, spec);
  await check(await start());
}

/** Every array collective once. */
export async function exerciseAll(comm, spec) {
  for (const collective of Object.keys(COLLECTIVES)) await exercise(comm, { collective, ...spec });
}
