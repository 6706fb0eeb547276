// A pool under traffic, from its caller's side, in Node and in a page. Each scenario gets `pool`, which has two ranks and the
// default settings, and `open`, which starts another. `sharesMemory` and `movesBuffers` say what its ranks can do.
import { equal, ok, rejects, sleep, throws } from '@tutti/conformance/internal';
import { transfer } from '@tutti/core';

const range = (length) => [...Array(length).keys()];
const codeOf = (promise) => promise.then(() => 'done').catch(({ code }) => code);

async function collect(stream, into = []) {
  for await (const item of stream) into.push(item);
  return into;
}

async function until(holds) {
  for (const end = performance.now() + 10_000; !(await holds()); await sleep(2))
    ok(performance.now() < end, `${holds}`);
}

const running = (pool, count) => until(() => pool.stats().running === count);

async function expectEvents(methods, expected) {
  const events = [];
  await until(async () => events.push(...(await methods.takeEvents())) >= expected.length);
  equal(events, expected);
}

export const POOL_SCENARIOS = {
  async 'calls that are cancelled before they start never run, though their ranks read no message'({ pool }) {
    // The ranks are blocked by calls, and then by timers of their own, which the pool knows nothing of.
    for (const method of ['block', 'blockLater']) {
      const blocked = Promise.all([0, 1].map((rank) => pool.at(rank)[method](300)));
      await (method === 'block' ? running(pool, 2) : blocked.then(() => sleep(30)));
      const controller = new AbortController();
      const calls = [pool.with({ signal: controller.signal }), pool.with({ timeoutMs: 20 })].flatMap((limited) => [
        limited.all.note('all'),
        limited.any.note('any'),
        limited.at(1).note('at', new Uint8Array(100_000)),
        limited.any.count(1).next(),
      ]);
      const codes = Promise.all(calls.map(codeOf));
      await sleep(10);
      controller.abort();
      equal(await codes, [...Array(4).fill('ERR_ABORTED'), ...Array(4).fill('ERR_TIMEOUT')]);
      await blocked;
      equal(await pool.all.takeEvents(), [[], []]);
    }
    const controller = new AbortController();
    const call = pool.with({ signal: controller.signal }).any.note('aborted at once');
    controller.abort();
    await rejects(call, 'ERR_ABORTED');
    equal(await pool.all.takeEvents(), [[], []]);
  },

  async 'the free rank does the short calls, while a long one blocks or awaits'({ pool }) {
    for (const [method, ...args] of [
      ['block', 500],
      ['napThenBlock', 20, 500],
    ]) {
      const long = pool.any[method](...args);
      const short = await Promise.all(range(20).map((i) => (i % 2 ? pool.any.block(2) : pool.any.napThenBlock(1, 0))));
      equal(pool.stats().running, 1);
      equal(short, Array(20).fill(1 - (await long)));
    }
  },

  async 'each answer and each item leaves as soon as it is ready'({ pool }) {
    const calls = [pool.at(0).block(1), pool.at(0).double({ array: new Uint8Array(2 ** 20) }), pool.at(0).block(300)];
    const stream = pool.at(1).count(2, { bytes: { every: 2, length: 500_000 }, thenBlockMs: 300 });
    await Promise.all([calls[0], calls[1], stream.next(), stream.next()]);
    await sleep(20);
    equal(pool.stats().running, 2);
    await Promise.all([calls[2], collect(stream)]);
    await pool.all.takeEvents();
  },

  async 'comm.signal fires when its own call is cancelled or times out'({ pool, sharesMemory }) {
    for (const method of sharesMemory ? ['untilCancelled', 'pollSignal'] : ['untilCancelled']) {
      const controller = new AbortController();
      const call = pool.with({ signal: controller.signal }).at(0)[method]();
      await running(pool, 1);
      await sleep(10);
      controller.abort();
      await rejects(call, 'ERR_ABORTED');
      await rejects(pool.with({ timeoutMs: 100 }).all[method](), 'ERR_TIMEOUT');
      await expectEvents(pool.at(0), ['ERR_ABORTED', 'ERR_TIMEOUT']);
      await expectEvents(pool.at(1), ['ERR_TIMEOUT']);
    }
    equal(await pool.all.sum(), [2, 2]);
  },

  async 'a call to all that only one rank has started can be cancelled'({ pool }) {
    const blocked = pool.at(1).block(400);
    for (let i = 0; i < 3; i++) await rejects(pool.with({ timeoutMs: 30 }).all.sum(), 'ERR_TIMEOUT');
    const sums = pool.all.sum();
    await running(pool, 2);
    // Rank 0 is waiting for rank 1 to make a new communicator with it, and runs other calls meanwhile.
    equal(await Promise.race([pool.at(0).rank(), blocked]), 0);
    equal([await sums, await blocked], [[2, 2], 1]);
  },

  async 'a stream gives its items in order, and then its result or its error'({ pool }) {
    for (const moves of [false, true]) {
      const got = await collect(pool.at(0).count(5000, { bytes: { every: 97, length: 40_000, moves } }));
      equal(
        got.map((item) => item.produced ?? item),
        range(5000),
      );
      equal(got.filter((item) => item.ballast?.length === 40_000).length, 52);
    }
    const stream = pool.at(0).count(1);
    const steps = await Promise.all([stream.next(), stream.next(), stream.next()]);
    equal(
      steps.map(({ value, done }) => [value, done]),
      [
        [0, false],
        ['counted', true],
        [undefined, true],
      ],
    );
    const got = [];
    await rejects(collect(pool.at(0).count(2, { thenThrow: true }), got), 'ERR_REMOTE', 'no more');
    await rejects(collect(pool.any.items(undefined, 'unclonable'), got), 'ERR_REMOTE', 'an item cannot be cloned');
    equal(got, [0, 1, undefined]);
    await rejects(pool.all.count(1), 'ERR_UNSUPPORTED', 'is a generator');
    await rejects(pool.any.returnsGenerator(), 'ERR_REMOTE', 'function*');
    await rejects(pool.any.items(() => 1).next(), 'ERR_INVALID_ARGUMENT', 'cannot be cloned');
    await expectEvents(pool.at(0), Array(4).fill('finally'));
  },

  async 'a stream pauses while nobody reads it, and ends at a break, a signal or a timeout'({ pool }) {
    for (const [bytes, most] of [
      [undefined, 1024],
      [{ every: 1, length: 2 ** 19, moves: true }, 2],
    ]) {
      const stream = pool.at(0).count(Infinity, { bytes });
      await until(async () => (await pool.at(0).producedSoFar()) === most - 1);
      await sleep(30);
      equal(await pool.at(0).producedSoFar(), most - 1);
      let read = 0;
      for await (const item of stream) if ((item.produced ?? item) === read && ++read > 2 * most) break;
      await expectEvents(pool.at(0), ['finally']);
      equal((await stream.next()).done, true);
    }
    for (const last of [3, Infinity]) {
      const controller = new AbortController();
      const stream = pool.with({ signal: controller.signal }).at(0).count(last);
      await stream.next();
      await sleep(20);
      controller.abort('enough');
      await rejects(stream.next(), 'ERR_ABORTED', 'enough');
    }
    await rejects(collect(pool.with({ timeoutMs: 100 }).at(0).count(Infinity)), 'ERR_TIMEOUT');
    await expectEvents(pool.at(0), Array(3).fill('finally'));
  },

  async 'buffers are moved where they can be, and stay whole if their call never starts'({ pool, movesBuffers }) {
    const made = () => Int32Array.of(1, 2, 3);
    const moved = (array) => ({ array: transfer(array, [array.buffer]) });
    const [sent, toAll, waiting] = [made(), made(), made()];
    equal(await pool.at(0).double(moved(sent)), [2, 4, 6]);
    equal([sent.length, await pool.at(0).lengthOfSent()], movesBuffers ? [0, 0] : [3, 3]);
    equal(
      [await pool.all.double(moved(toAll)), toAll],
      [
        [
          [2, 4, 6],
          [2, 4, 6],
        ],
        [1, 2, 3],
      ],
    );

    const blocked = pool.at(0).block(200);
    await running(pool, 1);
    await rejects(pool.with({ timeoutMs: 10 }).at(0).double(moved(waiting)), 'ERR_TIMEOUT');
    await rejects(pool.with({ signal: AbortSignal.abort() }).any.double(moved(waiting)), 'ERR_ABORTED');
    await rejects(pool.any.double(moved(waiting), Symbol()), 'ERR_INVALID_ARGUMENT');
    equal(
      [await pool.at(1).double({ array: waiting }), waiting],
      [
        [2, 4, 6],
        [1, 2, 3],
      ],
    );
    if (movesBuffers) {
      const first = pool.at(0).double(moved(waiting));
      await rejects(pool.at(1).double(moved(waiting)), 'ERR_INVALID_ARGUMENT', 'already been transferred');
      structuredClone(waiting, { transfer: [waiting.buffer] });
      await rejects(first, 'ERR_INVALID_ARGUMENT', 'transferred elsewhere');
      throws(() => moved(sent), 'ERR_INVALID_ARGUMENT', 'already been transferred');
    }
    equal([await blocked, await pool.at(0).rank()], [0, 0]);
    // No runtime will move the memory of WebAssembly, so it is copied.
    const pinned = new Int32Array(new WebAssembly.Memory({ initial: 1 }).buffer, 0, 1).fill(4);
    equal([await pool.any.double(moved(pinned)), pinned], [[8], [4]]);
    const [beside, both] = [made(), (first) => transfer({ array: first, pinned }, [first.buffer, pinned.buffer])];
    equal([await pool.any.double(both(beside)), beside.length, pinned], [[2, 4, 6], movesBuffers ? 0 : 3, [4]]);
    for (const [value, buffers] of [
      [1, []],
      [toAll, toAll.buffer],
      [toAll, [toAll]],
      [toAll, [{}]],
    ])
      throws(() => transfer(value, buffers), 'ERR_INVALID_ARGUMENT', 'transfer: `');
  },

  async "a service's call that times out gets its signal, or never starts on a rank that was blocked"({ pool }) {
    for (const to of [1, 0]) {
      const { codes, pauseMs } = await pool.at(0).callService(to);
      equal(codes, ['ERR_TIMEOUT', 'ERR_TIMEOUT']);
      ok(to === 0 || pauseMs > 100, 'the first answer left before the next handler had ended');
      equal((await pool.at(to).takeEvents()).sort(), ['ERR_TIMEOUT', 'first', 'last']);
    }
  },

  async 'concurrency and maxQueue bound the calls, stats counts them, and close can be forced'({ open }) {
    const pool = await open({ ranks: 1, concurrency: 2, maxQueue: 2 });
    const naps = [pool.any.nap(100), pool.at(0).nap(100), pool.any.nap(100), pool.all.nap(100)];
    const array = Int32Array.of(1);
    const refused = [pool.any.double(transfer({ array }, [array.buffer])), pool.all.rank(), pool.at(0).count(1).next()];
    for (const call of refused) await rejects(call, 'ERR_OUT_OF_MEMORY', '`maxQueue` is 2');
    await running(pool, 2);
    equal([pool.stats().queued, Math.max(...(await Promise.all(naps)).flat()), array], [2, 2, [1]]);
    // A call that is cancelled gives its slot up, even if its method never ends.
    for (let i = 0; i < 3; i++) await rejects(pool.with({ timeoutMs: 30 }).any.never(), 'ERR_TIMEOUT');
    await pool.any.rank();
    const { waitingMs, runningMs, ...counts } = pool.stats();
    equal(counts, { queued: 0, running: 0, finished: 5, failed: 3, refused: 3, restarts: 0 });
    ok(waitingMs > 190 && runningMs > 390, `the calls waited for ${waitingMs} ms and ran for ${runningMs} ms`);

    const stream = pool.any.count(Infinity);
    await stream.next();
    const left = [pool.any.block(Infinity), pool.any.double(transfer({ array }, [array.buffer]))].map(codeOf);
    const closed = pool.close();
    await rejects(pool.any.rank(), 'ERR_CLOSED');
    await Promise.all([closed, pool.close({ timeoutMs: 50 })]);
    equal([await Promise.all(left), array], [['ERR_CLOSED', 'ERR_CLOSED'], [1]]);
    await rejects(collect(stream), 'ERR_CLOSED', 'closed after 50 ms');
  },

  async 'a rank that a cancelled call has left blocked is replaced, and a lost one ends its stream'({ open }) {
    const pool = await open({ restarts: 5, timeoutMs: 500 });
    const limited = pool.with({ timeoutMs: 100 });
    await Promise.all(
      [limited.at(0).block(Infinity), limited.any.napThenBlock(150, Infinity)].map((call) =>
        rejects(call, 'ERR_TIMEOUT'),
      ),
    );
    await until(() => pool.stats().restarts === 2);
    await pool.all.rank();
    await rejects(limited.all.block(Infinity), 'ERR_TIMEOUT');
    equal(await Promise.all([pool.at(0).rank(), pool.any.nap(0), pool.all.sum()]), [0, 1, [2, 2]]);
    const [stream, got] = [pool.at(1).count(Infinity), []];
    got.push((await stream.next()).value);
    await rejects(pool.at(1).dieOn(1), 'ERR_PEER_LOST');
    await rejects(collect(stream, got), 'ERR_PEER_LOST');
    equal([got, pool.stats().restarts], [range(got.length), 5]);
    await pool.close();
  },
};
