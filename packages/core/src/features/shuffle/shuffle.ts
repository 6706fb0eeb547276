/**
 * `shuffle`. Rows travel a batch at a time, so that scratch is bounded and stays in the cache. In each round the ranks
 * exchange headers, and then blocks that hold a slice of every column. A row that stays on its rank goes straight to the result.
 */
import { COLLECTIVES } from '../../runtime/calls/collectives.js';
import { hashOf } from '../../runtime/calls/descriptor.js';
import { assignRoom, columnsOf, destinationsOf, NAME } from './arguments.js';
import { Batches } from './batches.js';
import type { Column } from './column.js';
import { SendBlocks } from './send-blocks.js';
import { anyClaimed, checkFree } from '../../data/claims.js';
import type { TypedArray } from '../../data/dtypes.js';
import { Scratch } from '../../data/scratch.js';
import { TuttiError } from '../../errors.js';
import { Failure, type Handle } from '../../runtime/handle.js';
import type { Scope } from '../../runtime/operation.js';
import { groupRanks, messageOf, oddRanks, tabulate } from '../../wording.js';
import { enter, optionNames, total } from '../../api/arguments.js';
import { allToAll } from '../../api/blocks.js';
import { submitComposed } from '../../api/compose.js';
import { gatherObject } from '../../api/objects.js';
import { checkAnyLengths } from '../../api/unknown-lengths.js';

const KNOWN = optionNames('out');
/** The size of a batch. It is smaller on a shared heap, where a round costs little. */
const HEAP_BATCH_BYTES = 2 ** 21;
const BATCH_BYTES = 2 ** 22;
/** In a large world, a batch grows so that it has at least this much for each rank. */
const SHARE_BYTES = 2 ** 15;
/** Rounds differ a little in length, so scratch is taken this much longer than the first needs. */
const GROWTH = 1.125;

/** What a rank tells each other rank in a round. */
const enum Header {
  /** A hash of its columns' names and kinds, or NaN if it has refused its rows. */
  Schema,
  /** How many batches the sender has. */
  Batches,
  /** How many rows it has for the receiver in all. */
  Total,
  /** How many of those are in this round's block. */
  Rows,
  /** How many of those come before this round's rows in the result. */
  Before,
  /** The size of this round's block. */
  Bytes,
  /** The number of fields in a header. */
  Length,
}

const describeColumn = ({ name, kind }: Column): string => `${name}: ${kind}`;
const field = (headers: Float64Array, at: Header): number[] =>
  Array.from({ length: headers.length / Header.Length }, (_, rank) => headers[rank * Header.Length + at]);

/** Finds out why the ranks' schemas differ. Different columns fail the communicator, and refused rows only this call. */
function* reportDisagreement(
  inner: Scope,
  columns: readonly Column[],
  refusal?: string,
): Generator<unknown, Failure, never> {
  const own = { schema: columns.map(describeColumn), refusal };
  const all: (typeof own)[] = yield gatherObject(inner, COLLECTIVES.allGather, own, undefined);
  const shared = new Set(own.schema.filter((column) => all.every(({ schema }) => schema.includes(column))));
  const rest = all.map(({ schema }) => schema.filter((column) => !shared.has(column)).join(', ') || 'no other column');
  const groups = groupRanks(rest.entries());
  if (groups.length > 1) {
    const message =
      `${NAME}: the columns differ between ranks${shared.size > 0 ? `, apart from ${shared.size} that all have` : ''}.\n` +
      `${tabulate(groups)}\nEvery rank must pass the same names and dtypes, even with no rows.`;
    inner.context.fail(new TuttiError('ERR_MISMATCH', message, { ranks: oddRanks(groups) }));
  }
  const ranks = [...all.keys()].filter((rank) => all[rank].refusal !== undefined);
  const message = `${NAME}: no row has moved, as rank ${ranks[0]} refused its own: ${all[ranks[0]]?.refusal}`;
  return new Failure(new TuttiError('ERR_INVALID_ARGUMENT', message, { ranks }));
}

/**
 * Runs the rounds. `named` has the columns in the user's order, and `columns` in the order of their names, in which
 * they travel.
 */
function* exchange(
  inner: Scope,
  named: readonly Column[],
  columns: readonly Column[],
  batches: Batches,
  algorithm: unknown,
): Generator<unknown, unknown, never> {
  const { rank, size, link } = inner.context;
  const schema = hashOf(JSON.stringify(columns.map(describeColumn)));
  const outgoing = new Scratch(NAME, link.memory, GROWTH);
  const incoming = new Scratch(NAME, link.memory, GROWTH);
  const sentHeaders = new Float64Array(size * Header.Length);
  const headers = new Float64Array(size * Header.Length);
  // Each rank starts at a different batch. Otherwise, with rows that are sorted by destination, all ranks would send to
  // the same rank at once.
  const first = Math.floor((batches.count * rank) / size);
  const before = batches.rowsBefore(first);
  let result: unknown;
  // Where the rows from each rank start in the result.
  const firstRows: number[] = [];
  try {
    for (let round = 0, rounds = 1; round < rounds; round++) {
      const batch = (first + round) % batches.count;
      if (batch === 0) before.fill(0);
      const sendBlocks = new SendBlocks(columns, batches, round < batches.count ? batch : undefined, rank, size);
      const { counts, lengths: sendCounts } = sendBlocks;
      const blocks = outgoing.take(total(sendCounts));
      const own = before[rank];
      for (let to = 0; to < size; to++) {
        sentHeaders.set(
          [schema, batches.count, batches.totals[to], counts[to], before[to], sendCounts[to]],
          to * Header.Length,
        );
        before[to] += counts[to];
      }
      // The first round must wait for the headers, which give the result's length. Later rounds write their blocks
      // while the headers travel.
      const headerExchange = allToAll(inner, sentHeaders, { out: headers });
      if (round === 0) {
        yield headerExchange;
        if (field(headers, Header.Schema).some((other) => other !== schema))
          return yield* reportDisagreement(inner, columns);
        let length = 0;
        for (const count of field(headers, Header.Total)) {
          firstRows.push(length);
          length += count;
        }
        result = Object.fromEntries(named.map((column) => [column.name, column.allocateResult(length)]));
        rounds = Math.max(...field(headers, Header.Batches));
      }
      sendBlocks.write(blocks, firstRows[rank] + own);
      if (round > 0) yield headerExchange;
      const startRows = field(headers, Header.Before).map((count, from) => firstRows[from] + count);
      const recvCounts = field(headers, Header.Bytes);
      const out = incoming.take(total(recvCounts));
      yield allToAll(inner, blocks, { out, sendCounts, recvCounts, algorithm });
      let offset = 0;
      field(headers, Header.Rows).forEach((count, from) => {
        if (recvCounts[from] > 0) for (const one of columns) offset += one.unpack(out, offset, count, startRows[from]);
      });
    }
    return result;
  } finally {
    outgoing.release();
    incoming.release();
  }
}

/** Takes part in the first round without any rows, to tell the other ranks why this rank's were refused. */
function* refuse(inner: Scope, columns: readonly Column[], reason: string): Generator<unknown, void, never> {
  yield allToAll(inner, new Float64Array(inner.context.size * Header.Length).fill(NaN), undefined);
  yield* reportDisagreement(inner, columns, reason);
}

export function shuffle(
  scope: Scope,
  given: unknown,
  givenDestinations: unknown,
  givenOptions: unknown,
): Handle<unknown> {
  const { size, heap } = scope.context;
  const options = enter(scope, NAME, givenOptions, KNOWN);
  const named = columnsOf(given, options.dtype);
  const columns = named.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const destinations = destinationsOf(givenDestinations);
  const reads = [destinations, ...columns.map(({ values }) => values)].filter((one) =>
    ArrayBuffer.isView(one),
  ) as TypedArray[];
  const writes = assignRoom(columns, options, reads);
  if (anyClaimed()) for (const array of reads) checkFree(NAME, array, false, scope.parent);
  checkAnyLengths(scope, NAME, COLLECTIVES.allToAll, options);
  const { algorithm } = options;
  const batchBytes = Math.max(heap === undefined ? BATCH_BYTES : HEAP_BATCH_BYTES, size * SHARE_BYTES);
  let batches: Batches;
  try {
    batches = new Batches(columns, destinations, size, batchBytes);
  } catch (thrown) {
    // Often only one rank has bad rows. That rank still takes part in the first round, to tell the ranks that would
    // otherwise wait for it.
    const reason = messageOf(thrown).replace(/^\w+: shuffle: /, '');
    submitComposed(scope, { name: NAME, signature: '' }, options, (inner) => refuse(inner, columns, reason)).catch(
      () => undefined,
    );
    throw thrown;
  }
  return submitComposed(scope, { name: NAME, signature: '', reads, writes }, options, (inner) =>
    exchange(inner, named, columns, batches, algorithm),
  );
}
