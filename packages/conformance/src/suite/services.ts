/** Calls from rank to rank. */
import type { Service, TuttiError } from '@tutti/core';
import { equal, ok, rejects, throws } from './expect.js';
import { illTyped, range, ranksOf, repeated, ring, type Scenarios } from './scenario.js';
import { sleep } from './timing.js';

export const services: Scenarios = {
  async 'a service answers one rank or all, with clones of their own'(comm) {
    const { rank } = comm;
    const { to } = ring(comm);
    const service = await comm.service({
      base: 10 * rank,
      add(a: number, b: number) {
        return this.base + a + b;
      },
      async change(data: Float32Array, same: { data: Float32Array }, tags: Map<string, bigint>) {
        await sleep(1);
        data[0] += rank;
        return { data, isSame: same.data === data, tags: [...tags] };
      },
    });
    equal(await service.at(to).add(1, 0.5), 10 * to + 1.5);
    equal(
      await service.all.add(rank, 0),
      ranksOf(comm).map((other) => 10 * other + rank),
    );
    for (const length of [1, 100, 9000, 300_001]) {
      const data = comm.alloc('f32', length).map((_, i) => rank + (i % 97));
      const call = service.all.change(data, { data }, new Map([['\ud800', 2n]]));
      const last = data[length - 1];
      data.fill(-1);
      (await call).forEach((one, other) => {
        const expected = [length, rank + other, length === 1 ? rank + other : last, true, [['\ud800', 2n]]];
        equal([one.data.length, one.data[0], one.data.at(-1), one.isSame, one.tags], expected);
      });
    }
    await service.close();
    throws(() => service.at(0).add(1, 2), 'ERR_CLOSED', 'service is closed');
  },

  async 'handlers start in the order sent, past a pending collective, and never inside a call'(comm) {
    const { rank } = comm;
    const { to } = ring(comm);
    const seen: number[] = [];
    let isInCall = false;
    const service = await comm.service({
      note(number: number, ballast?: Uint8Array) {
        seen.push(isInCall ? -1 : number + (ballast?.at(-1) ?? 0));
      },
    });
    // Rank 0 joins this only once its calls have been answered.
    const pending = rank > 0 ? comm.barrier() : undefined;
    const calls = range(3000).flatMap((number) => {
      const ballast = number % 500 === 7 ? new Uint8Array(100 * number) : undefined;
      isInCall = true;
      const call = number % 3 === 0 ? [service.at(to).note(number, ballast)] : [];
      if (call.length === 0) service.post(to).note(number, ballast);
      isInCall = false;
      return call;
    });
    await Promise.all(calls);
    await (pending ?? comm.barrier());
    await service.settle();
    equal(seen.splice(0, 3000), range(3000));
    if (comm.capabilities.blocking) equal(service.at(to).note(0).waitSync(), undefined);
    await service.close();
  },

  async 'settle waits for the posts and calls that handlers make'(comm) {
    const { to } = ring(comm);
    let hops = 0;
    interface Hopping {
      hop(left: number): Promise<void>;
      count(): void;
    }
    const service: Service<Hopping> = await comm.service<Hopping>({
      async hop(left) {
        if (left % 5 === 0) await sleep(3);
        await service.at(0).count();
        if (left > 0) service.post(to).hop(left - 1);
      },
      count: () => void hops++,
    });
    for (const round of [1, 2]) {
      if (comm.rank === comm.size - 1) service.post(to).hop(20);
      await service.settle();
      equal(await comm.allReduce(hops), 21 * round);
    }
    await service.close();
  },

  async "a handler's error, a timeout and a signal each end one call"(comm) {
    const { rank, size } = comm;
    const { to } = ring(comm);
    const service = await comm.service({
      fail(ranks: number[]) {
        if (ranks.includes(rank)) throw Object.assign(new RangeError(`no ${rank}`), { code: 'E_MINE' });
      },
      slow: () => sleep(400),
      unclonable: () => () => 1,
    });
    const { ranks, cause } = await rejects(service.all.fail([size - 1, 0]), 'ERR_REMOTE', 'fail threw on rank', 'no 0');
    equal(ranks, size === 1 ? [0] : [0, size - 1]);
    ok(cause instanceof RangeError && cause.stack?.includes('no 0'), 'the cause is the error');
    equal((cause as { code?: string }).code, 'E_MINE');
    await rejects(service.at(to).unclonable(), 'ERR_REMOTE', 'cannot be cloned');
    equal((await rejects(service.with({ timeoutMs: 20 }).at(to).slow(), 'ERR_TIMEOUT', 'slow')).ranks, [to]);
    const controller = new AbortController();
    const cancellable = service.with({ signal: controller.signal });
    const cancelled = cancellable.all.slow();
    const kept = service.at(to).slow();
    controller.abort('enough');
    await rejects(cancelled, 'ERR_ABORTED', 'enough');
    await rejects(cancellable.at(0).slow(), 'ERR_ABORTED', 'enough');
    await kept;

    if (rank === 0) for (let i = 0; i < 3; i++) service.post(to).fail([to]);
    if (rank === 0) equal((await rejects(service.settle(), 'ERR_REMOTE', 'post of fail, the first of 3')).ranks, [to]);
    else await service.settle();
    equal([await service.all.fail([]), comm.error], [repeated(size, undefined), undefined]);
    await service.close();
  },

  async 'a cancelled call to a service never starts, or else gets its signal'(comm) {
    const { to } = ring(comm);
    const events: string[] = [];
    const handlers = {
      note: (text: string): void => void events.push(text),
      async hold(): Promise<void> {
        const { signal } = service;
        await new Promise((resolve) => signal.addEventListener('abort', resolve));
        events.push((signal.reason as TuttiError).code);
        throws(() => service.signal, 'ERR_UNSUPPORTED', 'before its first `await`');
      },
    };
    const service: Service<typeof handlers> = await comm.service(handlers);
    await comm.barrier();
    const early = new AbortController();
    const late = new AbortController();
    const cancellable = service.with({ signal: early.signal });
    const skipped = [cancellable.at(to).note('at'), cancellable.all.note('all')];
    early.abort();
    for (const call of skipped) await rejects(call, 'ERR_ABORTED');
    const held = service.with({ signal: late.signal }).at(to).hold();
    await service.at(to).note('kept');
    late.abort();
    await rejects(held, 'ERR_ABORTED');
    await service.settle();
    equal(events, ['kept', 'ERR_ABORTED']);
    await service.close();
  },

  async "a communicator's signal fires when it fails or closes"(comm) {
    const failing = await comm.dup();
    const closing = await comm.dup();
    const { signal } = failing;
    equal([signal.aborted, closing.signal.aborted, signal === failing.signal], [false, false, true]);
    await closing.close();
    await comm.barrier();
    failing.abort('given up');
    await sleep(0);
    equal([signal.reason === failing.error, (closing.signal.reason as TuttiError).code], [true, 'ERR_CLOSED']);
    equal(comm.signal.aborted, false);
    await failing.close();
  },

  async 'a service has only its own handlers, and refuses bad arguments'(comm) {
    class Table {
      own = (): number => 1;
      inherited(): void {}
    }
    for (const handlers of [undefined, () => 1, {}, { count: 3 }, new Table()])
      throws(() => comm.service(illTyped(handlers)), 'ERR_INVALID_ARGUMENT', 'plain object with functions');
    const service = await comm.service({ echo: (value: unknown) => value });
    for (const methods of [service.all, service.at(0), service.post(0)])
      equal(
        ['constructor', '__proto__', 'then', 'toString', 'echo'].filter((name) => name in methods),
        ['echo'],
      );
    throws(() => service.at(comm.size), 'ERR_INVALID_ARGUMENT', '`rank`');
    throws(() => service.post(-1), 'ERR_INVALID_ARGUMENT', '`rank`');
    throws(() => service.with(illTyped({ timeout: 1 })), 'ERR_INVALID_ARGUMENT', 'no option `timeout`');
    throws(() => service.post(0).echo(Symbol()), 'ERR_INVALID_ARGUMENT', 'echo: the arguments cannot be cloned');
    equal(await service.at(0).echo('still here'), 'still here');
    await service.close();
    if (comm.size > 1)
      await rejects(comm.service({ [comm.rank === 0 ? 'a' : 'b']: () => 1 }), 'ERR_MISMATCH', 'service(a)');
  },

  async 'past its limit a post is refused, and drain waits for room'(comm) {
    let open = (): void => undefined;
    const gate = new Promise<void>((resolve) => {
      open = resolve;
    });
    const service = await comm.service({ hold: (ballast: Uint8Array) => gate.then(() => ballast.length) });
    const last = comm.size - 1;
    const ballast = new Uint8Array(2 ** 23);
    if (comm.rank === 0) {
      for (let i = 0; i < 7; i++) service.post(last).hold(ballast);
      throws(() => service.post(last).hold(ballast), 'ERR_OUT_OF_MEMORY', 'service.drain()');
      equal((await rejects(service.drain({ timeoutMs: 20 }), 'ERR_TIMEOUT')).ranks, [last]);
    }
    await comm.barrier();
    open();
    await service.drain();
    if (comm.rank === 0) equal(await service.at(last).hold(ballast), 2 ** 23);
    await service.close();
  },

  async "a communicator's failure rejects its service's calls"(comm) {
    const service = await comm.service({ never: () => new Promise<void>(() => undefined) });
    const call = rejects(service.all.never(), 'ERR_ABORTED', 'given up');
    await comm.barrier().catch(() => undefined);
    if (comm.rank === 0) comm.abort('given up');
    await call;
    throws(() => service.post(0).never(), 'ERR_ABORTED', 'given up');
    await rejects(service.settle(), 'ERR_ABORTED', 'given up');
  },
};
