// Counts the crossings that an allreduce waits for, on a network whose clock ticks once for each.
import { expect, test } from 'vitest';
import { Runnable } from '../dist/runtime/calls/blueprint.js';
import { COLLECTIVES } from '../dist/runtime/calls/collectives.js';
import { TYPES } from '../dist/data/dtypes.js';
import { SUM } from '../dist/data/ops/reduction.js';
import { PipelinedCall, Pipeline } from '../dist/runtime/pipeline.js';
import { Hosts } from '../dist/schedules/hosts.js';
import { select } from '../dist/schedules/selection.js';

/** Only lengths matter here, as the schedules' checker and the conformance suite see to the results. */
const ANY_DATA = new Int32Array(2 ** 21);
const memory = {
  borrow: (bytes) => new Uint8Array(bytes < 1024 ? bytes : ANY_DATA.buffer, 0, bytes),
  giveBack() {},
  fold() {},
};

/**
 * Runs `calls` allreduces, all started at once, and returns the ticks until the last has ended. A note takes `noteTicks`
 * from one host to another, and data one. A transfer that is not eager first waits for word of its receive, as on the wire.
 */
function ticksOf(names, count, calls, noteTicks) {
  const [size, hosts] = [names.length, Hosts.of(names)];
  const engine = { inlineBytes: 0, sharesHeap: false };
  const query = { collective: COLLECTIVES.allReduce, size, type: TYPES.i32, op: SUM, bytes: 4 * count };
  // Integers may be summed in any order, and floats may not.
  const choices = [TYPES.i32, TYPES.f32].map((type) =>
    select('', { ...query, type, reproducible: true, engine, hosts }),
  );
  return choices.map(({ algorithm }) => {
    const due = [[]];
    let now = 0;
    const after = (ticks, from, to, act) => (due[now + (names[from] === names[to] ? 0 : ticks)] ??= []).push(act);
    const waiting = new Map();
    /** Calls `both` once two sides have come with one name, in their order. */
    const meet = (name, side, value, both) => {
      const queue = waiting.get(name) ?? [];
      if (queue.length === 0 || queue[0].side === side) return void waiting.set(name, [...queue, { side, value }]);
      both({ [side]: value, [queue[0].side]: queue.shift().value });
    };
    const land = ({ data, recv }) => recv.done(data === recv.into.length ? undefined : new Error('the lengths differ'));
    const ranks = names.map((_, rank) => {
      const leave = (to, key, bytes, done) => {
        const data = bytes.length;
        after(1, rank, to, () => meet(`${rank} ${to} ${key}`, 'data', data, land));
        after(0, rank, rank, done);
      };
      const own = {
        ...{ rank, size, hosts, memory, route: { members: [...names.keys()] }, bytesSent: 0, bytesReceived: 0 },
        advance: () => after(0, rank, rank, () => own.pipeline.step() && own.advance()),
        notes: {
          on: (_, listener) => (own.hear = listener),
          post(to, kind, a, b, c, bytes, done) {
            const note = { kind, a, b, c, body: bytes.slice() };
            after(noteTicks, rank, to, () => ranks[to].hear(rank, note));
            done();
          },
        },
        streams: {
          send(_, to, key, eager, bytes, done) {
            if (eager) leave(to, key, bytes, done);
            else
              meet(
                `ready ${rank} ${to} ${key}`,
                'send',
                () => leave(to, key, bytes, done),
                ({ send }) => send(),
              );
          },
          recv(_, from, key, eager, into, done) {
            meet(`${from} ${rank} ${key}`, 'recv', { into, done }, land);
            if (!eager)
              after(noteTicks, rank, from, () =>
                meet(`ready ${from} ${rank} ${key}`, 'ready', 0, ({ send }) => send()),
              );
          },
        },
      };
      const blueprint = { collective: 'allReduce', dtype: 'i32', count, root: 0, kernel: 'sum', algorithm, width: 1 };
      const plan = new Runnable(blueprint, new Int32Array(7), new Uint8Array(0), own);
      own.pipeline = new Pipeline(own);
      own.flights = Array.from({ length: calls }, (_, call) => {
        const data = ANY_DATA.subarray(0, count);
        return new PipelinedCall(plan, data, data, call + 1, true);
      });
      own.flights.forEach((flight) => own.pipeline.add(flight));
      own.advance();
      return own;
    });
    for (; ; now++) {
      for (const act of due[now] ?? []) act();
      if (ranks.every(({ flights }) => flights.at(-1).outcome === 'done')) break;
      expect(now).toBeLessThan(due.length);
    }
    return [algorithm, now];
  });
}

const world = (hosts, each) => Array.from({ length: hosts * each }, (_, rank) => Math.floor(rank / each));
const KIB = 1024 / 4;

test.each([
  [2, 1, 128],
  [2, 1, 1024],
  [2, 1, 6000],
  [3, 1, 100],
  [5, 1, 1024],
  [16, 1, 64],
  [17, 1, 16],
  [17, 1, 512],
  [40, 1, 8],
  [40, 1, 700],
  [2, 4, 64],
  [2, 4, 1024],
  [5, 3, 512],
  [20, 2, 32],
  [18, 4, 512],
  [33, 1, 64],
  [100, 1, 4],
])(
  'on %i hosts of %i, an allreduce of %i KiB is no slower than if all but its data crossed in no time',
  (hosts, each, kib) => {
    expect(ticksOf(world(hosts, each), kib * KIB, 1, 1)).toEqual(ticksOf(world(hosts, each), kib * KIB, 1, 0));
  },
);

test('two ranks take one crossing, and so do several calls that are queued together', () => {
  for (const calls of [1, 4]) expect(ticksOf(world(2, 1), 1024 * KIB, calls, 1)).toEqual(Array(2).fill(['direct', 1]));
});
