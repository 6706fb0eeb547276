/** A rank of a pool: it joins, runs the set-up, and then runs the calls that come by its port. */
import { platform } from '#platform';
import { contextOf, redirect, twinOf } from '../communicator/communicator.js';
import type { Communicator } from '../communicator/types.js';
import { withoutCollectives } from './without-collectives.js';
import { TuttiError } from '../../errors.js';
import { packThrown } from '../../data/objects/thrown.js';
import { answer, Methods, type Finished } from '../rpc/methods.js';
import { PortPoller } from '../rpc/port-poller.js';
import { AS_BYTES, Outbox, readRecords, type Encoding } from '../rpc/records.js';
import { close } from '../../runtime/close.js';
import { init } from '../init/init.js';
import { batchOf, Way, type FromRank, type PoolPort, type ToRank } from './ports.js';
import type { RankFunction } from '../launch/reports.js';

/** One generation's communicators. */
interface World {
  readonly generation: number;
  /** The set-up's, as calls by `at` and `any` get it. */
  readonly alone: Communicator;
  /** The one that those of calls to all come from. */
  readonly control: Communicator;
  /** One that has failed. It takes the place of a call's once that has ended, so that what the call left running is refused. */
  readonly ended: Communicator;
}

type Message<Type> = Extract<ToRank, { type: Type }>;

/** The pool reports this communicator's failures to its caller, so a handle that nobody awaits must not end the rank. */
function reported(comm: Communicator): Communicator {
  contextOf(comm).attachments.add({ fail: (failure) => (failure.observed = true), close: () => undefined });
  return comm;
}

function failed(comm: Communicator): Communicator {
  const context = contextOf(comm);
  const message =
    "this communicator was for a call of `pool.all` that has ended. Await a call's work before it returns, and keep the " +
    "set-up's communicator for what outlasts a call.";
  context.fail(new TuttiError('ERR_CLOSED', message));
  context.failure!.observed = true;
  return comm;
}

function discard(comm: Communicator | undefined, reason: unknown): void {
  comm?.abort(reason);
  void comm?.close();
}

export class PoolRank {
  private readonly methods: Methods;
  private readonly outbox = new Outbox(
    (batch, attached) => this.send(...batchOf(batch, attached)),
    (flush) => platform.afterMicrotasks(flush),
  );
  private readonly poller: PortPoller | undefined;
  private world: World | undefined;
  private encoding: Encoding = AS_BYTES;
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
        if (message.type === 'batch') return this.runAlone(message.bytes, message.attached);
        if (message.type === 'cancel') return this.cancel(message.epoch);
        if (message.type === 'all') return inOrder(() => this.runAll(message));
        const left = this.leave(message.type === 'join' ? 'the pool has lost a rank' : undefined);
        const { signal } = (this.joining = new AbortController());
        if (message.type === 'join') inOrder(() => this.join(message, signal));
        else left.then(resolve, reject);
      });
    });
  }

  private send(message: FromRank, transfer: object[] = []): void {
    this.port.send(message, transfer);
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

  private async join(message: Message<'join'>, signal: AbortSignal): Promise<void> {
    const { generation, options, setUpTimeoutMs, sharesMemory } = message;
    this.send({ type: 'joining', generation });
    if (sharesMemory) this.encoding = { attaching: 'shared memory' };
    let [comm, inSetUp]: [Communicator | undefined, boolean] = [undefined, false];
    const giveUp = (): void => discard(comm, signal.reason);
    signal.addEventListener('abort', giveUp);
    try {
      comm = reported(await init({ ...options, signal }));
      signal.throwIfAborted();
      const { session, timeoutMs } = contextOf(comm);
      session.changeTimeout(setUpTimeoutMs);
      const ended = failed(await comm.dup());
      this.world = { generation, alone: withoutCollectives(comm), control: reported(await comm.dup()), ended };
      signal.removeEventListener('abort', giveUp);
      inSetUp = true;
      await this.setUp?.(comm, this.data);
      session.changeTimeout(timeoutMs);
      this.send({ type: 'ready', generation, names: this.methods.names });
    } catch (thrown) {
      this.send({ type: 'unready', generation, inSetUp, thrown: packThrown(thrown) });
      discard(comm, thrown);
    }
  }

  private runAlone(batch: Uint8Array, attached?: readonly object[]): void {
    readRecords(batch, attached, (_, id, method, args) => {
      const finished: Finished = (threw, outcome) => answer(this.outbox, id, Way.One, threw, outcome, this.encoding);
      this.methods.run(method, args, finished, this.world!.alone);
    });
    this.poller?.start();
  }

  private async runAll({ epoch, record, relayed }: Message<'all'>): Promise<void> {
    const { control, ended, generation } = this.world!;
    try {
      if (relayed !== undefined)
        await control.broadcast((record ??= { bytes: new Uint8Array(relayed) }).bytes, { root: 0 });
      if (this.current?.epoch !== epoch) {
        discard(this.current?.comm, 'its call is over');
        this.current = { epoch, comm: reported(await control.dup()) };
      }
    } catch (thrown) {
      return this.send({ type: 'unready', generation, inSetUp: false, thrown: packThrown(thrown) });
    }
    const { comm } = this.current;
    if (epoch <= this.cancelledEpoch) return this.cancel(epoch);
    const own = twinOf(comm);
    readRecords(record!.bytes, record!.attached, (_, id, method, args) => {
      const finished: Finished = (threw, outcome) => {
        redirect(own, ended);
        this.reportBalance(epoch, comm);
        const isFailure = answer(this.outbox, id, Way.All, threw, outcome, this.encoding);
        this.outbox.flush();
        // Peers may be waiting for this rank in a collective.
        if (isFailure) discard(comm, threw ? outcome : 'its result cannot be cloned');
      };
      this.methods.run(method, args, finished, own);
    });
  }

  /** A message that nobody has received may still be on its way, so only the pool's sum of these can tell of one. */
  private reportBalance(epoch: number, comm: Communicator): void {
    const { failure, closing, pending, mailbox } = contextOf(comm);
    const balance = failure || closing || pending > 0 ? NaN : mailbox.balance;
    mailbox.balance = 0;
    if (balance !== 0) this.send({ type: 'balance', epoch, balance });
  }

  private cancel(epoch: number): void {
    this.cancelledEpoch = epoch;
    if (this.current?.epoch === epoch) discard(this.current.comm, 'the call was cancelled');
  }
}
