/** A rank of a pool: it joins, runs the set-up, and then runs the calls that come by its port. */
import { platform } from '#platform';
import { contextOf } from '../api/communicator.js';
import type { Communicator } from '../api/types.js';
import { withoutCollectives } from '../api/without-collectives.js';
import { packThrown } from '../objects/serialize.js';
import { answer, Methods } from '../rpc/methods.js';
import { PortPoller } from '../rpc/port-poller.js';
import { Outbox, readRecords } from '../rpc/records.js';
import { close } from '../runtime/close.js';
import { init } from './init.js';
import { Way, type FromRank, type PoolPort, type ToRank } from './pool-ports.js';
import type { RankFunction } from './reports.js';

/** One generation's communicators: the set-up's, the same for `at` and `any`, and the one that those of `all` come from. */
interface World {
  readonly generation: number;
  readonly comm: Communicator;
  readonly alone: Communicator;
  readonly control: Communicator;
}

type Message<Type> = Extract<ToRank, { type: Type }>;

/** The pool reports this communicator's failures to its caller, so a handle that nobody awaits must not end the rank. */
function reported(comm: Communicator): Communicator {
  contextOf(comm).attachments.add({ fail: (failure) => (failure.observed = true), close: () => undefined });
  return comm;
}

function discard(comm: Communicator | undefined, reason: unknown): void {
  comm?.abort(reason);
  void comm?.close();
}

export class PoolRank {
  private readonly methods: Methods;
  private readonly outbox = new Outbox(
    (batch) => this.send(batch),
    (flush) => platform.afterMicrotasks(flush),
  );
  private readonly poller: PortPoller | undefined;
  private world: World | undefined;
  private joining = new AbortController();
  private current: { readonly epoch: number; readonly comm: Communicator } | undefined;
  private cancelledEpoch = -1;
  /** Joins and calls to all start in the order in which they came, though each may first have to wait for peers. */
  private starting: Promise<void> | undefined;

  constructor(
    private readonly port: PoolPort,
    module: object,
    private readonly setUp: RankFunction | undefined,
    private readonly data: unknown,
  ) {
    this.methods = new Methods(module, 'default');
    this.poller = port.poll && new PortPoller(port.poll.bind(port), () => (this.outbox.flush(), true));
  }

  /** Resolves once the pool has closed, and rejects if this rank can serve no more. */
  serve(): Promise<void> {
    return new Promise((resolve, reject) => {
      const inOrder = (step: () => Promise<void>): void => {
        const starting = (this.starting = (this.starting?.then(step) ?? step()).then(() => {
          if (this.starting === starting) this.starting = undefined;
        }, reject));
      };
      this.port.listen((message) => {
        if (message instanceof Uint8Array) return this.runAlone(message);
        if (message.type === 'cancel') return this.cancel(message.epoch);
        if (message.type === 'all') return inOrder(() => this.runAll(message));
        const left = this.leave(message.type === 'join' ? 'the pool has lost a rank' : undefined);
        const { signal } = (this.joining = new AbortController());
        if (message.type === 'join') inOrder(() => this.join(message, signal));
        else left.then(resolve, reject);
      });
    });
  }

  private send(message: FromRank): void {
    this.port.send(message, message instanceof Uint8Array ? [message.buffer] : []);
    this.poller?.start();
  }

  /** Closes every communicator of the present world, those that the module has made too. With a reason, it fails them first. */
  private async leave(reason: string | undefined): Promise<void> {
    this.joining.abort(reason);
    const contexts = this.world === undefined ? [] : contextOf(this.world.control).session.openContexts();
    this.current = undefined;
    for (const context of reason === undefined ? [] : contexts) {
      context.failFrom('a pool', reason);
      if (context.failure !== undefined) context.failure.observed = true;
    }
    await Promise.all(contexts.map(close));
  }

  private async join({ generation, options }: Message<'join'>, signal: AbortSignal): Promise<void> {
    let [comm, inSetUp]: [Communicator | undefined, boolean] = [undefined, false];
    const giveUp = (): void => discard(comm, signal.reason);
    signal.addEventListener('abort', giveUp);
    try {
      comm = reported(await init({ ...options, signal }));
      signal.throwIfAborted();
      this.world = { generation, comm, alone: withoutCollectives(comm), control: reported(await comm.dup()) };
      signal.removeEventListener('abort', giveUp);
      inSetUp = true;
      await this.setUp?.(comm, this.data);
      this.send({ type: 'ready', generation, names: this.methods.names });
    } catch (thrown) {
      this.send({ type: 'unready', generation, inSetUp, thrown: packThrown(thrown) });
      discard(comm, thrown);
    }
  }

  private runAlone(batch: Uint8Array): void {
    readRecords(batch, (_, id, method, args) =>
      this.methods.run(method, [this.world!.alone, ...args], (threw, outcome) =>
        answer(this.outbox, id, Way.One, threw, outcome),
      ),
    );
    this.poller?.start();
  }

  private async runAll({ epoch, record, relayed }: Message<'all'>): Promise<void> {
    const { control, generation } = this.world!;
    try {
      if (relayed !== undefined) await control.broadcast((record ??= new Uint8Array(relayed)), { root: 0 });
      if (this.current?.epoch !== epoch) {
        discard(this.current?.comm, 'its call is over');
        this.current = { epoch, comm: reported(await control.dup()) };
      }
    } catch (thrown) {
      return this.send({ type: 'unready', generation, inSetUp: false, thrown: packThrown(thrown) });
    }
    const { comm } = this.current;
    if (epoch <= this.cancelledEpoch) return this.cancel(epoch);
    readRecords(record!, (_, id, method, args) =>
      this.methods.run(method, [comm, ...args], (threw, outcome) => {
        const { failure, closing, pending, mailbox } = contextOf(comm);
        if (failure || closing || pending > 0 || mailbox.describeUnmatched() !== '')
          this.send({ type: 'spoiled', epoch });
        if (!answer(this.outbox, id, Way.All, threw, outcome)) return this.outbox.flush();
        this.outbox.flush();
        // Peers may be waiting for this rank in a collective.
        discard(comm, threw ? outcome : 'its result cannot be cloned');
      }),
    );
  }

  private cancel(epoch: number): void {
    this.cancelledEpoch = epoch;
    if (this.current?.epoch === epoch) discard(this.current.comm, 'the call was cancelled');
  }
}
