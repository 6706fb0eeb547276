/** A rank of a pool over its life: it joins, runs the set-up, takes calls, and joins again after each loss. */
import { packThrown } from '../../../data/objects/thrown.js';
import { invalid } from '../../../errors.js';
import { show } from '../../../wording.js';
import { contextOf } from '../../communicator/communicator.js';
import type { Communicator } from '../../communicator/types.js';
import { init } from '../../init/init.js';
import type { LauncherPort, RankFunction } from '../../launch/reports.js';
import { Methods } from '../../rpc/methods.js';
import { systemClock } from '../clock.js';
import type { FromRank, ToRank } from '../protocol.js';
import { withoutCollectives } from './call-communicator.js';
import type { Run } from './run.js';
import { Runner, type Communicators, type Delivery, type SharedCall } from './runner.js';
import { discard, reported, World } from './world.js';

type Join = Extract<ToRank, { type: 'join' }>;

/** The object that has a module's methods, with the set-up as its `default`. */
function exportsOf(module: unknown): { readonly default?: RankFunction } {
  const whole = module as { default?: unknown };
  // CommonJS is itself the default export.
  const isCommonJs = typeof whole.default === 'object' && whole.default !== null;
  const exported = isCommonJs ? { ...whole, default: undefined, ...(whole.default as object) } : whole;
  if (exported.default === undefined || typeof exported.default === 'function')
    return exported as { default?: RankFunction };
  throw invalid(`spawn: the module's default export must be a function or absent, but is ${show(exported.default)}.`);
}

class PoolRank implements Communicators {
  private readonly methods: Methods;
  private readonly setUp: RankFunction | undefined;
  private runner: Runner | undefined;
  private world: World | undefined;
  private generation = 0;
  private joining = new AbortController();
  /** Joins and calls to all start in the order in which they came, though each may first have to wait for peers. */
  private starting = Promise.resolve();

  constructor(
    private readonly port: LauncherPort,
    module: unknown,
    private readonly data: unknown,
    private readonly ending: { readonly resolve: () => void; readonly reject: (thrown: unknown) => void },
  ) {
    const exported = exportsOf(module);
    this.methods = new Methods(exported, 'default');
    this.setUp = exported.default;
  }

  receive(message: ToRank): void {
    if (message.type === 'retire') return this.world?.retire(message.epoch);
    if (message.type !== 'join' && message.type !== 'close') return this.runner!.receive(message);
    const reason = message.type === 'join' ? 'the pool has lost a rank' : undefined;
    this.joining.abort(reason);
    this.joining = new AbortController();
    const left = this.world?.close(reason) ?? Promise.resolve();
    if (message.type === 'close') return void left.then(this.ending.resolve, this.ending.reject);
    const { signal } = this.joining;
    this.runner ??= new Runner(this.port, this.methods, this, message.terms, systemClock());
    this.inOrder(() => this.join(message, signal));
  }

  private inOrder(step: () => Promise<void>): void {
    this.starting = this.starting.then(step).catch(this.ending.reject);
  }

  private send(message: FromRank): void {
    this.port.send(message, []);
  }

  private async join({ generation, options, setUpTimeoutMs }: Join, signal: AbortSignal): Promise<void> {
    this.generation = generation;
    this.send({ type: 'joining', generation });
    let comm: Communicator | undefined;
    let inSetUp = false;
    const giveUp = (): void => discard(comm, signal.reason);
    signal.addEventListener('abort', giveUp);
    try {
      comm = reported(await init({ ...options, signal }));
      signal.throwIfAborted();
      const { session, timeoutMs } = contextOf(comm);
      session.changeTimeout(setUpTimeoutMs);
      this.world = await World.of(comm);
      signal.removeEventListener('abort', giveUp);
      inSetUp = true;
      await this.setUp?.call(undefined, comm, this.data);
      session.changeTimeout(timeoutMs);
      const { names, isGenerator } = this.methods;
      this.send({ type: 'joined', generation, names, streams: names.filter((_, i) => isGenerator[i]) });
    } catch (thrown) {
      this.send({ type: 'failed', generation, inSetUp, thrown: packThrown(thrown) });
      discard(comm, thrown);
    }
  }

  forOne(run: Run): Communicator {
    return withoutCollectives(this.world!.comm, run);
  }

  forAll(run: Run, delivery: Delivery, start: (call: SharedCall) => void, fail: (thrown: unknown) => void): void {
    const { generation } = this;
    const world = this.world!;
    this.inOrder(async () => {
      try {
        await world.advanceTo(delivery.epoch);
      } catch (thrown) {
        return this.send({ type: 'failed', generation, inSetUp: false, thrown: packThrown(thrown) });
      }
      if (run.isCancelled) return;
      if (delivery.relayed === undefined) return start(world.enter(run, delivery.record!));
      await world.relay(delivery).then((record) => start(world.enter(run, record)), fail);
    });
  }
}

/** Resolves once the pool has closed, and rejects if this rank can serve no more. */
export function servePool(port: LauncherPort, module: unknown, data: unknown): Promise<void> {
  return new Promise((resolve, reject) => {
    const rank = new PoolRank(port, module, data, { resolve, reject });
    port.listen((message) => rank.receive(message as ToRank));
  });
}
