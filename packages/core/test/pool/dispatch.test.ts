// Seeded traffic through a pool's real dispatcher, with a simulated clock. TUTTI_TEST_SCHEDULES sets the seeds of each kind.
import { describe, expect, test } from 'vitest';
import { ANY } from '../../dist/features/pool/caller/call.js';
import { StreamBuffer } from '../../dist/features/pool/caller/stream.js';
import { ALL } from '../../dist/features/rpc/answers.js';
import { LONGEST_LATENCY_MS, Simulation } from './simulator.js';

const SEEDS = Number(process.env.TUTTI_TEST_SCHEDULES ?? 100);
const [RUN, STREAM] = [0, 1];
/** A rank may idle while the pool finds that another, which it had counted on, is blocked. */
const LONGEST_IDLE_MS = 12;

function randomOf(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    const mixed = Math.imul(state ^ (state >>> 15), state | 1);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
}

/** A pool whose methods follow the steps of their call, and which records what happens to each call. */
class Traffic {
  calls = [];
  faults = [];

  constructor(seed, options) {
    this.options = options;
    this.random = randomOf(seed);
    this.world = new Simulation(this.random, (thread, rank) => this.methodsOf(thread, rank), options);
  }

  get dispatcher() {
    return this.world.supervisor.dispatcher;
  }

  methodsOf(thread, rank) {
    const { calls } = this;
    let cancelled = 0;
    const begin = (index) => this.begin(calls[index], thread, rank);
    return {
      async run(comm, index) {
        const run = Object.assign(begin(index), { cancelledBefore: cancelled });
        comm.signal.addEventListener('abort', () => cancelled++);
        for (const [step, ms] of calls[index].steps) {
          if (step === 'throw') run.throws = true;
          else if (step === 'leave behind') thread.after(1, () => thread.block(ms));
          else await thread[step](ms);
        }
        run.isOver = true;
        if (run.throws) throw new Error(`call ${index}`);
        return [index, calls[index].ballast];
      },
      *stream(_, index) {
        const run = begin(index);
        try {
          for (let item = 0; item < 8; item++) yield [item, calls[index].ballast];
        } finally {
          run.isOver = true;
        }
      },
    };
  }

  /** The calls that a thread has under way, for all that their caller knows. */
  underWay(thread) {
    return this.calls.filter(
      ({ runs, outcomes }) => !outcomes.length && runs.some((run) => run.thread === thread && !run.isOver),
    );
  }

  begin(call, thread, rank) {
    const { index, target, runs, settledAt } = call;
    const check = (holds, fault) => holds || this.faults.push(`call ${index} ${fault}`);
    check(!runs.some((run) => target !== ALL || run.rank === rank), 'ran twice');
    check(target < 0 || target === rank, 'ran on another rank');
    // Word of a cancellation takes time to arrive, where it cannot go by shared memory.
    const slackMs = this.options.memory === 'shared' && target !== ALL && !call.ballast ? 0 : 2 * LONGEST_LATENCY_MS;
    check(!(this.world.time > settledAt + slackMs), 'started after it had ended');
    check(this.underWay(thread).length < (this.options.concurrency ?? 256), 'exceeded the concurrency');
    const isOvertaken = (later) => later.target === target && later.runs.length > 0;
    check(target === ANY || target === ALL || !this.calls.slice(index + 1).some(isOvertaken), 'was overtaken');
    const run = { thread, rank, at: this.world.time, isOver: false };
    runs.push(run);
    return run;
  }

  /** Resolves to the call once it has ended. */
  make({ target = ANY, steps = [], timeoutMs, abortAfterMs, ballast, readMs, reads = Infinity }) {
    const { main } = this.world;
    const call = { index: this.calls.length, target, steps, ballast, runs: [], outcomes: [], madeAt: main.now() };
    this.calls.push(call);
    const controller = abortAfterMs === undefined ? undefined : new AbortController();
    const buffer = readMs === undefined ? undefined : new StreamBuffer();
    const ended = new Promise((resolve) => {
      const settle = (how) => (outcome) => {
        call.outcomes.push(how === 'resolve' ? { value: outcome } : outcome);
        call.settledAt = main.now();
        buffer?.[how](outcome);
        resolve(call);
      };
      const receiver = { resolve: settle('resolve'), reject: settle('reject') };
      const request = { target, method: buffer ? STREAM : RUN, name: 'f', args: [call.index, ballast] };
      try {
        this.dispatcher.call({ ...request, limits: { timeoutMs, signal: controller?.signal } }, receiver, buffer);
        call.id = this.dispatcher.lastId;
      } catch (refusal) {
        receiver.reject(refusal);
      }
    });
    if (abortAfterMs === 0) controller.abort();
    else if (controller) main.after(abortAfterMs, () => controller.abort());
    return buffer ? this.read(call, buffer, readMs, reads).then(() => ended) : ended;
  }

  async read(call, buffer, readMs, reads) {
    for (let item = 0; item < reads; item++) {
      const { done, value, error } = await buffer.next().catch((error) => ({ error }));
      if (error) return;
      if (done && item !== 8) this.faults.push(`call ${call.index} lost items`);
      if (done) return;
      if (value[0] !== item) this.faults.push(`call ${call.index} gave its items out of order`);
      await this.world.main.sleep(readMs);
    }
    buffer.stop();
  }

  watchForIdleRanks() {
    const { world } = this;
    const idleMs = new Map();
    world.onTimePassing = (ms) => {
      const isWaiting = ({ id, runs, outcomes }) => !runs.length && !outcomes.length && !world.sent.includes(id);
      const waiting = this.dispatcher.scheduler.isOpen ? this.calls.filter(isWaiting) : [];
      world.ranks.forEach((thread, rank) => {
        const call = waiting.find(({ target }) => target === ANY || target === rank);
        const isIdle =
          call && thread.isAlive && thread.blockedUntil <= world.time && this.underWay(thread).length === 0;
        idleMs.set(rank, isIdle ? (idleMs.get(rank) ?? 0) + ms : 0);
        if (idleMs.get(rank) > LONGEST_IDLE_MS) this.faults.push(`rank ${rank} idled while call ${call.index} waited`);
      });
    };
  }
}

function randomCall(random, ranks) {
  const pick = (...choices) => choices[Math.floor(random() * choices.length)];
  const [short, long] = [5 * random(), 20 + 200 * random()];
  const target = pick(ANY, ANY, ANY, ALL, Math.floor(random() * ranks), Math.floor(random() * ranks));
  const steps = pick(
    ...Array(6).fill([]),
    ...Array(3).fill([['block', short]]),
    ...Array(3).fill([['sleep', short]]),
    [['block', long]],
    [['sleep', long]],
    [
      ['sleep', short],
      ['block', long],
    ],
    [['leave behind', long]],
    [['sleep', short], ['throw']],
    [['sleep', Infinity]],
    [
      ['sleep', short],
      ['block', pick(long, Infinity)],
    ],
    [['block', pick(long, Infinity)]],
  );
  const limit = pick({ timeoutMs: short }, { timeoutMs: long }, { abortAfterMs: pick(0, short, long) });
  const isEndless = steps.some(([, ms]) => ms === Infinity);
  // The longer ballast fits neither in a shared queue nor in a mailbox, and four such items use a stream's credit up.
  const ballast = random() < 0.08 ? new Uint8Array(pick(10_000, target === ALL ? 20_000 : 300_000)) : undefined;
  const stream = target !== ALL && random() < 0.1 ? { readMs: short, reads: pick(2, Infinity) } : {};
  return { target, steps, ballast, ...stream, ...((isEndless || random() < 0.3) && limit) };
}

/** Returns how many calls had each kind of outcome. */
async function play(seed, memory) {
  const options = { memory, ranks: 1 + (seed % 4), concurrency: [undefined, 1, 3][seed % 3] };
  const traffic = new Traffic(seed, { ...options, maxQueue: seed % 5 === 0 ? 6 : undefined });
  const { world, random, calls } = traffic;
  await world.start();
  traffic.watchForIdleRanks();
  const ended = [];
  for (let i = 0; i < 40; i++) {
    if (random() < 0.5) await world.until(world.main.sleep(30 * random() ** 3));
    if (random() < 0.02) world.kill(Math.floor(random() * options.ranks));
    ended.push(traffic.make(randomCall(random, options.ranks)));
  }
  await world.until(Promise.all(ended));
  await world.until(world.main.sleep(5000));
  const outcomes = calls.map(({ outcomes: [{ code = 'value' }] }) => code);
  const count = (code) => outcomes.filter((other) => other === code).length;
  const refused = count('ERR_OUT_OF_MEMORY');
  const finished = count('value');
  const stats = { queued: 0, running: 0, finished, refused, failed: calls.length - finished - refused };
  expect(traffic.dispatcher.stats()).toMatchObject(stats);

  // If no slot has leaked, as many calls as there are slots run side by side.
  const slots = options.ranks * (options.concurrency ?? 1);
  const last = await world.until(
    Promise.all(Array.from({ length: slots }, () => traffic.make({ steps: [['sleep', 100]] }))),
  );
  for (const { index, settledAt, madeAt, outcomes } of last)
    if (settledAt > madeAt + 120 || !outcomes[0].value) traffic.faults.push(`call ${index} found no slot`);
  await world.until(world.supervisor.close(undefined));
  for (const { index, outcomes, target, runs, ballast } of calls) {
    const { value, cause, code } = outcomes[0];
    const results = value === undefined ? [] : target === ALL ? value : [value];
    const isOwn = results.every(([own, back]) => own === index && back?.length === ballast?.length);
    if (outcomes.length !== 1) traffic.faults.push(`call ${index} settled ${outcomes.length} times`);
    if (!isOwn || results.length > runs.length || (code === 'ERR_REMOTE' && cause.message !== `call ${index}`))
      traffic.faults.push(`call ${index} got another's outcome`);
  }
  expect(traffic.faults.slice(0, 3)).toEqual([]);
  return outcomes;
}

describe.each(['shared', 'processes'])('a pool whose memory is: %s', (memory) => {
  async function open(options) {
    const traffic = new Traffic(1, { memory, ranks: 2, ...options });
    await traffic.world.start();
    const run = (...calls) => traffic.world.until(Promise.all(calls.map((call) => traffic.make(call))));
    return { run, world: traffic.world, traffic };
  }
  const tookMs = ({ settledAt, madeAt }) => settledAt - madeAt;

  test('each call settles once, runs once at most and never once cancelled, and no rank idles or leaks a slot', async () => {
    const seen = new Set();
    for (let seed = 0; seed < SEEDS; seed++) {
      const outcomes = await play(seed, memory).catch((cause) => Promise.reject(new Error(`seed ${seed}`, { cause })));
      for (const outcome of outcomes) seen.add(outcome);
    }
    expect([...seen].sort().join()).toBe('ERR_ABORTED,ERR_OUT_OF_MEMORY,ERR_PEER_LOST,ERR_REMOTE,ERR_TIMEOUT,value');
  });

  test.each([
    ['blocks', [['block', 3000]]],
    ['awaits', [['sleep', 3000]]],
    [
      'awaits and then blocks',
      [
        ['sleep', 20],
        ['block', 3000],
      ],
    ],
    [
      'blocks in parts',
      Array(30)
        .fill([
          ['block', 100],
          ['sleep', 1],
        ])
        .flat(),
    ],
  ])('the free rank does twenty short calls while a long one %s', async (_, steps) => {
    for (const step of ['block', 'sleep']) {
      const { run } = await open();
      const [long, ...short] = await run({ steps }, ...Array(20).fill({ steps: [[step, 5]] }));
      expect(short.map(({ runs }) => runs[0].rank)).toEqual(Array(20).fill(1 - long.runs[0].rank));
      expect(tookMs(short.at(-1))).toBeLessThan(120);
    }
  });

  test('calls that await overlap: at once with a concurrency, and otherwise once no rank has been idle for 200 ms', async () => {
    const naps = Array(20).fill({ steps: [['sleep', 1000]] });
    for (const [concurrency, ms] of [
      [undefined, 1200],
      [10, 1000],
      [5, 2000],
    ]) {
      const calls = await (await open({ concurrency })).run(...naps);
      expect(Math.max(...calls.map(tookMs)) - ms).toSatisfy((late) => late > 0 && late < 15);
      expect(calls.filter(({ runs }) => runs[0].rank === 0)).toHaveLength(10);
    }
  });

  test('calls that never end delay later ones only once', async () => {
    const { run, traffic } = await open();
    for (const target of [0, 1]) void traffic.make({ target, steps: [['sleep', Infinity]] });
    await run({});
    expect(tookMs((await run({}))[0])).toBeLessThan(1);
  });

  test('the call after a cancelled one is not refused, and starts once that has had its signal', async () => {
    const { run, traffic } = await open({ ranks: 1, maxQueue: 0 });
    const cancelled = traffic.make({ target: 0, steps: [['sleep', Infinity]], timeoutMs: 10 });
    const next = await traffic.world.until(cancelled.then(() => traffic.make({ target: 0 })));
    expect(next.runs).toMatchObject([{ cancelledBefore: 1 }]);
    expect((await run({}, {})).map(({ outcomes }) => outcomes[0].code)).toEqual([undefined, 'ERR_OUT_OF_MEMORY']);
  });

  test('a flood of calls by `at` does not starve one by `any`', async () => {
    const calls = await (
      await open({ ranks: 1 })
    ).run({ target: 0 }, {}, ...Array(200).fill({ target: 0, steps: [['block', 1]] }));
    expect(tookMs(calls[1])).toBeLessThan(30);
  });

  test('a rank that cannot be replaced stays stuck until a call needs it', async () => {
    const { run, world } = await open({ restarts: 0 });
    await run({ target: 0, steps: [['block', Infinity]], timeoutMs: 10 });
    await world.until(world.main.sleep(5000));
    expect((await run({}))[0].runs[0].rank).toBe(1);
    expect((await run({ target: 0 }))[0].outcomes[0].message).toMatch(/rank 0 was still blocked.*no `restarts` left/);
  });

  test('a restart ends a survivor that stays blocked, and a replacement that outlasts joinTimeoutMs', async () => {
    const { run, world, traffic } = await open({ restarts: 3 });
    const blocked = traffic.make({ target: 0, steps: [['block', Infinity]] });
    await world.until(world.main.sleep(10));
    world.loadMs = () => 900;
    world.kill(1);
    expect((await world.until(blocked)).outcomes[0].message).toMatch(/rank 0 kept the others waiting past `timeoutMs`/);
    expect((await run({ target: ALL }))[0].outcomes[0].value).toHaveLength(2);
    await world.until(world.main.sleep(10));
    world.loadMs = () => 1100;
    world.kill(1);
    expect((await run({ target: 1 }))[0].outcomes[0].message).toMatch(
      /rank 1 kept the others waiting past `joinTimeoutMs`/,
    );
  });

  test('close waits for a stream that is read slowly, and ends one that is not read', async () => {
    const { world, traffic } = await open();
    const ballast = new Uint8Array(300_000);
    for (const readMs of [4000, Infinity]) void traffic.make({ ballast, readMs });
    await world.until(world.supervisor.close(undefined));
    expect(traffic.calls.map(({ outcomes }) => outcomes[0].code)).toEqual([undefined, 'ERR_CLOSED']);
  });
});
