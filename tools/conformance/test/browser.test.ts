import { fileURLToPath } from 'node:url';
import { afterAll, afterEach, beforeAll, describe, expect } from 'vitest';
import { buildSite, openPage, startChromium, WAYS } from '../browser/harness.js';
import { testWith } from '../harness/needs.js';
import { ALL, WITHOUT_SWEEPS } from './suite.shared.js';

const test = testWith('chromium');
/* global POOL_SCENARIOS, tutti, workers, runSuite, moduleOf, describeError */

/** Those that wait, which the main thread does in its own way. */
const WAITING = ALL.filter((name) => /waitSync|timers|timeout|pending|barrier|objects|split/.test(name));
const SIZES = process.env.TUTTI_TEST_BROWSER_RANKS?.split(',').map(Number) ?? [3];

let browser, site;
beforeAll(async () => {
  [browser, site] = await Promise.all([
    startChromium(),
    buildSite(fileURLToPath(new URL('../browser/site', import.meta.url))),
  ]);
}, 120_000);
afterAll(() => Promise.all([browser?.close(), site?.close()]));

const complaintsOf = (ofRanks) => ofRanks.flatMap((complaints) => Object.entries(complaints));

describe.each(WAYS)('Chromium, $way', ({ isolated }) => {
  let page, url;
  beforeAll(async () => (page = await openPage(browser, (url = await site.serve(isolated)))));
  afterEach(() => expect(page.errors.splice(0)).toEqual([]));
  afterAll(() => page.close());

  const run = (data, ranks = 2) =>
    page.evaluate((options) => tutti.launch(workers.jobs, options).catch(describeError), { ranks, data });

  test.each(SIZES)('the suite, but for its sweeps, passes on %i workers', { timeout: 400_000 }, async (ranks) => {
    const options = { ranks, data: WITHOUT_SWEEPS, timeoutMs: 60_000 };
    expect(complaintsOf(await page.evaluate((options) => tutti.launch(workers.suite, options), options))).toEqual([]);
  });

  test('initAll works on the main thread', async () => {
    const complaints = await page.evaluate(
      async (names) =>
        Promise.all((await tutti.initAll(2)).map((comm) => runSuite(comm, names).finally(() => comm.close()))),
      WAITING,
    );
    expect(complaintsOf(complaints)).toEqual([]);
  });

  test('launch takes the transport that the page allows, and copies data and results', async () => {
    const results = await page.evaluate(async () => {
      const data = { job: 'facts', payload: new Map([[1, 2n]]) };
      const job = tutti.launch(workers.jobs, { ranks: 2, data });
      data.payload.clear();
      return (await job).map(({ payload, heap, ...rest }) => ({
        ...rest,
        payload: [...payload],
        heap: [...new Float32Array(heap.buffer)],
      }));
    });
    const algorithm = isolated ? 'shared-heap' : expect.not.stringMatching('shared-heap');
    expect(results).toEqual(
      [0, 1].map((rank) => ({ rank, payload: [[1, 2n]], blocking: isolated, algorithm, heap: [rank, rank] })),
    );
  });

  test('launch takes the URL of a module, and a worker can launch', async () => {
    const source = 'export default (comm, data) => comm.allReduce(data + comm.rank)';
    expect(await page.evaluate((source) => tutti.launch(moduleOf(source), { ranks: 2, data: 5 }), source)).toEqual([
      11, 11,
    ]);
    expect(await run({ job: 'nests' }, 1)).toEqual([[2, 2]]);
  });

  test('a long collective is right, and a peer that has left is still heard', async () => {
    expect(await run({ job: 'long' })).toEqual([true, true]);
    expect(await run({ job: 'slow' })).toEqual([undefined, 'last words']);
  });

  test.each(['throws', 'throws in a timer', 'leaves a rejection'])('a rank that %s fails the job', async (fault) => {
    expect(await run({ job: 'fails', fault, victim: 1 })).toMatchObject({
      code: 'ERR_ABORTED',
      ranks: [1],
      cause: 'snapped',
    });
  });

  test('a worker that closes itself, or ignores a failure, fails the job', async () => {
    expect(await run({ job: 'fails', fault: 'closes', victim: 0 })).toMatchObject({
      code: 'ERR_PEER_LOST',
      ranks: [0],
    });
    expect(await run({ job: 'ignores' })).toMatchObject({ code: 'ERR_MISMATCH' });
  });

  test('a pool answers, fails one call at a time, and replaces a worker that has closed', async () => {
    const outcomes = await page.evaluate(async () => {
      const pool = await tutti.spawn(workers.pool, { ranks: 2, restarts: 1, data: 'shards' });
      const failures = [pool.all.throwOn([1]), pool.with({ timeoutMs: 300 }).all.stall(), pool.any.sum(1)].map((call) =>
        call.catch(describeError),
      );
      const outcomes = [await Promise.all(failures), await pool.all.scribble(new Float32Array(2 ** 20).fill(5))];
      outcomes.push(await pool.all.dieOn(0).catch(describeError), await pool.all.whoAmI(), await pool.all.sum(1));
      await pool.close();
      const byUrl = await tutti.spawn(moduleOf('export const twice = (_, n) => 2 * n;'), { ranks: 1 });
      return [...outcomes, await byUrl.any.twice(4).finally(() => byUrl.close())];
    });
    expect(outcomes).toMatchObject([
      [
        { code: 'ERR_REMOTE', ranks: [1], cause: 'boom 1' },
        { code: 'ERR_TIMEOUT' },
        { cause: expect.stringContaining('ERR_UNSUPPORTED') },
      ],
      [5, 6].map((first) => ({ first, last: 5, isOwn: true })),
      { code: 'ERR_PEER_LOST', ranks: [0] },
      [1, 2].map((setUps, rank) => ({ rank, setUps, data: 'shards' })),
      [3, 3],
      8,
    ]);
  });

  test('a pool takes real traffic, and refuses the options that need Node', async () => {
    const complaints = await page.evaluate(async () => {
      const open = (options) => tutti.spawn(workers.poolTraffic, { ranks: 2, ...options });
      const facts = { pool: await open(), open, sharesMemory: crossOriginIsolated, movesBuffers: true };
      const complaints = [await open({ env: {} }).catch(({ message }) => message)];
      for (const [name, run] of Object.entries(POOL_SCENARIOS))
        await run(facts).catch(({ stack }) => complaints.push(`${name}: ${stack}`));
      await facts.pool.close({ timeoutMs: 0 });
      return complaints;
    });
    expect(complaints).toEqual([expect.stringContaining('`env` needs Node')]);
  });

  test('a pool shares shared memory, and takes a thrown DOMException, a deep value and a Blob in `data`', async () => {
    const outcome = await page.evaluate(async () => {
      const pool = await tutti.spawn(workers.pool, { ranks: 2, data: { blob: new Blob(['four']) } });
      const { cause } = await pool.any.decode('%').catch((error) => error);
      let [list, depth] = [null, 0];
      for (let i = 0; i < 20_000; i++) list = { next: list };
      for (list = await pool.any.echo(list); list !== null; list = list.next) depth++;
      const counter = crossOriginIsolated ? new Int32Array(new SharedArrayBuffer(4)) : undefined;
      if (counter !== undefined) await pool.all.count({ counter });
      const { message } = await pool.any.whoAmI().catch((error) => error);
      const heapBytes = (await pool.any.allocated()).buffer.byteLength;
      await pool.close();
      return { name: cause.name, depth, isShared: !crossOriginIsolated || counter[0] === 2, message, heapBytes };
    });
    expect(outcome).toEqual({
      name: 'InvalidCharacterError',
      depth: 20_000,
      isShared: true,
      message: expect.stringContaining('the result cannot be cloned: Blob cannot travel'),
      heapBytes: 8,
    });
  });

  test('survivors of rank 0 shrink and go on', async () => {
    const outcomes = await page.evaluate(async () =>
      (await tutti.launchSettled(workers.jobs, { ranks: 3, data: { job: 'survives', victim: 0 } })).map(
        ({ value, reason }) => value ?? reason.code,
      ),
    );
    const survivor = { code: 'ERR_PEER_LOST', ranks: [0], survivors: [1, 2] };
    expect(outcomes).toEqual(['ERR_PEER_LOST', survivor, survivor]);
  });

  test('a worker that cannot start is named at once by the others', async () => {
    const reasons = await page.evaluate(async () => {
      let made = 0;
      const makeWorker = () => (made++ === 1 ? new Worker('/absent.js', { type: 'module' }) : workers.jobs());
      return (await tutti.launchSettled(makeWorker, { ranks: 3 })).map(({ reason }) => reason.message);
    });
    const named = expect.stringContaining('rank 1 ended before joining');
    expect(reasons).toEqual([named, expect.stringContaining('could not load'), named]);
  });

  test('the main thread is a rank beside workers of its own, and never blocks', async () => {
    const facts = await page.evaluate(async () => {
      const tickets = tutti.createThreadGroup(3);
      const answers = tickets.slice(1).map((ticket) => {
        const worker = workers.own();
        worker.postMessage(
          { ticket, withoutLocks: ticket.rank === 1, withoutWaitAsync: ticket.rank === 2 },
          ticket.transfer,
        );
        return new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data))).finally(() =>
          worker.terminate(),
        );
      });
      const comm = await tutti.init({ ticket: tickets[0] });
      await globalThis.tour(comm);
      await comm.close();
      const again = await tutti.init({ ticket: tickets[0] }).catch(describeError);
      const alone = await tutti.init();
      const receive = alone.recvObject({ from: 0, timeoutMs: 50 });
      const refusal = await (async () => receive.waitSync())().catch(describeError);
      await receive.catch(() => alone.close());
      return {
        blocking: [comm.capabilities.blocking, ...(await Promise.all(answers))],
        again: again.message,
        refusal: refusal.code,
      };
    });
    expect(facts).toEqual({
      blocking: [false, isolated, isolated],
      again: expect.stringContaining('already used'),
      refusal: 'ERR_UNSUPPORTED',
    });
  });

  test('a terminated worker is lost, and one that never joins is named', async () => {
    const [lost, absent] = await page.evaluate(async () => {
      const [own, ticket] = tutti.createThreadGroup(2);
      const worker = workers.own();
      worker.postMessage({ ticket, idle: true }, ticket.transfer);
      const comm = await tutti.init({ ticket: own });
      setTimeout(() => worker.terminate(), 100);
      const lost = await comm.barrier({ timeoutMs: 20_000 }).catch(describeError);
      await comm.close();
      const lonely = tutti.init({ ticket: tutti.createThreadGroup(3)[1], joinTimeoutMs: 100 });
      return [lost, await lonely.catch(describeError)];
    });
    expect(lost).toMatchObject({ code: 'ERR_PEER_LOST', ranks: [1] });
    expect(absent).toMatchObject({ code: 'ERR_RENDEZVOUS', ranks: [0, 2] });
  });

  test('what cannot work is refused with its cause', async () => {
    const messages = await page.evaluate(async () => {
      const workerOf = (url) => () => new Worker(url, { type: 'module' });
      const attempts = [
        () => tutti.launch(workers.jobs, { ranks: 1, mode: 'processes' }),
        () => tutti.launch(workers.jobs, { ranks: 1, data: () => {} }),
        () => tutti.launch(workers.jobs, { ranks: 1, data: { job: 'initsAgain' } }),
        () => tutti.launch(() => 5, { ranks: 1 }),
        () => tutti.launch(workerOf('/absent.js'), { ranks: 2 }),
        () => tutti.launch(workerOf(moduleOf('throw new Error("early")')), { ranks: 1 }),
        () => tutti.launch(moduleOf('import "@tutti/core"'), { ranks: 1 }),
        () => tutti.launch(moduleOf('export default 5'), { ranks: 1 }),
        () => tutti.init({ backend: 'ucx' }),
        () => tutti.init({ rank: 0, size: 2 }),
        () => tutti.init({ ticket: { rank: 0 } }),
        () => tutti.serveRank(() => {}),
      ];
      const messages = [];
      for (const attempt of attempts) await (async () => attempt())().catch(({ message }) => messages.push(message));
      return messages;
    });
    // The browser also reports the script that threw.
    page.errors = page.errors.filter((error) => !error.includes('early'));
    expect(messages).toEqual(
      [
        /^ERR_UNSUPPORTED.*processes need Node/,
        /^ERR_INVALID_ARGUMENT.*`data`/,
        /^ERR_UNSUPPORTED.*already a rank/,
        /^ERR_INVALID_ARGUMENT.*new Worker/,
        /^ERR_RENDEZVOUS.*could not load/,
        /^ERR_RENDEZVOUS.*early/,
        /^ERR_INVALID_ARGUMENT.*cannot be imported.*serveRank/s,
        /^ERR_INVALID_ARGUMENT.*default export/,
        /^ERR_NO_BACKEND.*ucx: it needs Node/s,
        /^ERR_UNSUPPORTED.*needs Node/,
        /^ERR_INVALID_ARGUMENT.*createThreadGroup/,
        /^ERR_UNSUPPORTED.*Web Worker/,
      ].map((pattern) => expect.stringMatching(pattern)),
    );
  });

  if (!isolated)
    test('too many ranks, a silent worker and forbidden WebAssembly are errors', async () => {
      const own = await openPage(browser, url);
      await own.clock.install();
      await own.evaluate(() => {
        const policy = { httpEquiv: 'Content-Security-Policy', content: "script-src 'self' blob: data:" };
        document.head.append(Object.assign(document.createElement('meta'), policy));
      });
      const attempts = own.evaluate(() =>
        Promise.all(
          [
            tutti.launch(workers.jobs, { ranks: 65 }),
            tutti.launch(() => new Worker(moduleOf('')), { ranks: 1 }),
            tutti.init(),
          ].map((attempt) => attempt.catch(({ message }) => message)),
        ),
      );
      await own.clock.fastForward(30_000);
      expect(await attempts).toEqual(
        [/can have 64 ranks/, /must call serveRank/, /wasm-cpu: .*Content Security/i].map((text) =>
          expect.stringMatching(text),
        ),
      );
      await own.close();
    });
});
