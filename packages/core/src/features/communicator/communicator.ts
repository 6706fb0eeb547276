/** The objects that users hold. Their arguments are unknown until checked; `types.ts` has what the compiler shows. */
import type { Capabilities } from '../../backend/link.js';
import type { Selection } from '../../backend/selection.js';
import { COLLECTIVES } from '../../runtime/calls/collectives.js';
import { PreMulSum } from '../../runtime/calls/pre-mul-sum.js';
import { allocate, free } from '../../data/allocations.js';
import type { Device } from '../../data/device.js';
import { checkDType, type TypedArray } from '../../data/dtypes.js';
import { invalid, TuttiError } from '../../errors.js';
import { capabilitiesOf } from '../../transport/internals.js';
import type { FullContext } from '../../membership/create.js';
import { Shrink } from '../../membership/shrink.js';
import type { MessageScope } from '../../messages/mailbox.js';
import { close } from '../../runtime/close.js';
import type { Handle } from '../../runtime/handle.js';
import type { Choice } from '../../schedules/selection.js';
import { messageOf } from '../../wording.js';
import { checkOpen, enter, optionNames, refuseAlgorithm } from '../../api/arguments.js';
import { openArray } from '../arrays/array.js';
import { allGather, allToAll, gather, reduceScatter, scatter } from '../../api/blocks.js';
import { allReduceBucketed } from '../../api/bucketed.js';
import { compose } from '../../api/compose.js';
import { explain } from '../../api/explain.js';
import { allReduceObject, allToAllObject, broadcastObject, gatherObject, scatterObject } from '../../api/objects.js';
import { kindOf } from '../../api/placement.js';
import { probe, recv, recvObject, send, sendObject } from '../../api/point-to-point.js';
import { sendRecv } from '../../api/send-recv.js';
import { signalOf } from '../rpc/cancellation.js';
import { openService } from '../services/service.js';
import { openGrid } from '../grids/grid.js';
import { openHalo } from '../grids/neighbours.js';
import { shuffle } from '../shuffle/shuffle.js';
import { dup, split } from '../../api/split.js';
import type * as api from './types.js';
import { allGatherV, allToAllV } from '../../api/unknown-lengths.js';
import { barrier, broadcast, reduce, reduceOnAll } from '../../api/whole.js';
import { openWindow } from '../../api/window.js';

type Result = Handle<unknown>;

/** Each is set by its class, so that users see no such member. */
let contextIn: (comm: object) => FullContext;
let setScope: (comm: object, scope: MessageScope) => void;
let setContext: (comm: object, context: FullContext) => void;

class Collectives implements Record<keyof api.Collectives, unknown> {
  readonly rank: number;
  readonly size: number;
  #scope: MessageScope;

  constructor(scope: MessageScope) {
    this.rank = scope.context.rank;
    this.size = scope.context.size;
    this.#scope = scope;
  }

  static {
    setScope = (comm, scope): void => {
      (comm as Collectives).#scope = scope;
    };
  }

  allReduce(data: unknown, options?: unknown): Result {
    return reduceOnAll(this.#scope, COLLECTIVES.allReduce, data, options);
  }

  reduce(data: unknown, options?: unknown): Result {
    return reduce(this.#scope, data, options);
  }

  broadcast(data: unknown, options?: unknown): Result {
    return broadcast(this.#scope, data, options);
  }

  allGather(data: unknown, options?: unknown): Result {
    return allGather(this.#scope, data, options);
  }

  gather(data: unknown, options?: unknown): Result {
    return gather(this.#scope, COLLECTIVES.gather, data, options);
  }

  scatter(data: unknown, options?: unknown): Result {
    return scatter(this.#scope, data, options);
  }

  reduceScatter(data: unknown, options?: unknown): Result {
    return reduceScatter(this.#scope, data, options);
  }

  allToAll(data: unknown, options?: unknown): Result {
    return allToAll(this.#scope, data, options);
  }

  allGatherV(data: unknown, options?: unknown): Result {
    return allGatherV(this.#scope, data, options);
  }

  allToAllV(data: unknown, sendCounts: unknown, options?: unknown): Result {
    return allToAllV(this.#scope, data, sendCounts, options);
  }

  shuffle(columns: unknown, destinations: unknown, options?: unknown): Result {
    return shuffle(this.#scope, columns, destinations, options);
  }

  scan(data: unknown, options?: unknown): Result {
    return reduceOnAll(this.#scope, COLLECTIVES.scan, data, options);
  }

  exclusiveScan(data: unknown, options?: unknown): Result {
    return reduceOnAll(this.#scope, COLLECTIVES.exclusiveScan, data, options);
  }

  allReduceBucketed(list: unknown, options?: unknown): Result {
    return allReduceBucketed(this.#scope, list, options);
  }

  barrier(options?: unknown): Result {
    return barrier(this.#scope, options);
  }

  send(data: unknown, options?: unknown): Result {
    return send(this.#scope, data, options);
  }

  recv(out: unknown, options?: unknown): Result {
    return recv(this.#scope, out, options);
  }

  sendRecv(data: unknown, out: unknown, options?: unknown): Result {
    return sendRecv(this.#scope, data, out, options);
  }

  probe(options?: unknown): Result {
    return probe(this.#scope, options);
  }

  broadcastObject(value: unknown, options?: unknown): Result {
    return broadcastObject(this.#scope, value, options);
  }

  allGatherObject(value: unknown, options?: unknown): Result {
    return gatherObject(this.#scope, COLLECTIVES.allGather, value, options);
  }

  gatherObject(value: unknown, options?: unknown): Result {
    return gatherObject(this.#scope, COLLECTIVES.gather, value, options);
  }

  scatterObject(list: unknown, options?: unknown): Result {
    return scatterObject(this.#scope, list, options);
  }

  allToAllObject(list: unknown, options?: unknown): Result {
    return allToAllObject(this.#scope, list, options);
  }

  allReduceObject(value: unknown, merge: unknown, options?: unknown): Result {
    return allReduceObject(this.#scope, value, merge, options);
  }

  sendObject(value: unknown, options?: unknown): Result {
    return sendObject(this.#scope, value, options);
  }

  recvObject(options?: unknown): Result {
    return recvObject(this.#scope, options);
  }

  compose(options: unknown, body: unknown): Result {
    return compose(this.#scope, options, body, (inner) => new Collectives(inner));
  }

  alloc(dtype: unknown, length: unknown): TypedArray {
    checkOpen(this.#scope, 'alloc');
    return allocate('alloc', this.#scope.context.link.memory, dtype, length);
  }

  free(array: unknown): void {
    free('free', array);
  }
}

const SHRINK = optionNames();

class Communicator extends Collectives implements Record<keyof api.Communicator, unknown> {
  readonly localRank: number;
  readonly backend: string;
  readonly selection: Selection;
  readonly capabilities: Capabilities;
  readonly parentRanks: readonly number[] | undefined;
  #context: FullContext;

  /** `twin` is another communicator of the same context, whose frozen descriptions this one shares to save making them. */
  constructor(context: FullContext, twin?: api.Communicator) {
    super(context);
    const { localRank, selection } = context.session.facts;
    this.localRank = localRank;
    this.backend = selection.chosen;
    this.selection =
      twin?.selection ?? Object.freeze({ ...selection, details: Object.freeze({ ...context.link.details }) });
    this.capabilities = twin?.capabilities ?? Object.freeze(capabilitiesOf(context.link));
    this.parentRanks = context.parentRanks;
    this.#context = context;
  }

  static {
    contextIn = (comm): FullContext => (comm as Communicator).#context;
    setContext = (comm, context): void => {
      (comm as Communicator).#context = context;
    };
  }

  get error(): TuttiError | undefined {
    return this.#context.error;
  }

  get signal(): AbortSignal {
    return signalOf(this.#context);
  }

  get joinAddress(): string | undefined {
    return this.#context.session.facts.growth.joinAddress;
  }

  get device(): Required<Device> {
    return this.#context.session.device;
  }

  split(options: unknown): Result {
    return split(this.#context, options, communicatorOf);
  }

  dup(options?: unknown): Result {
    return dup(this.#context, options, communicatorOf);
  }

  shrink(given?: unknown): Result {
    const context = this.#context;
    const options = enter(context, 'shrink', given, SHRINK);
    refuseAlgorithm('shrink', options);
    if (context.shrink === undefined) return new Shrink(context, options, communicatorOf).start();
    throw invalid(
      'shrink: it was already called on this communicator. After another loss, shrink the one that it returned.',
    );
  }

  grow(options?: unknown): Result {
    return this.#context.session.facts.growth.grow(this.#context, options);
  }

  window(dtype: unknown, length: unknown, options?: unknown): Result {
    return openWindow(this.#context, dtype, length, options);
  }

  array(dtype: unknown, length: unknown, options?: unknown): Result {
    return openArray(this.#context, dtype, length, options);
  }

  neighbours(options: unknown): Result {
    return openHalo(this.#context, options);
  }

  grid(dtype: unknown, shape: unknown, options?: unknown): Result {
    return openGrid(this.#context, dtype, shape, options, communicatorOf);
  }

  service(handlers: unknown, options?: unknown): Result {
    return openService(this.#context, handlers, options);
  }

  preMulSum(scalar: unknown, dtype: unknown): PreMulSum {
    checkOpen(this.#context, 'preMulSum');
    kindOf(this.#context, 'preMulSum', 'scalar', scalar);
    return new PreMulSum(this.#context, checkDType('preMulSum', dtype), scalar);
  }

  explain(collective: unknown, call?: unknown): Choice {
    return explain(this.#context, collective, call);
  }

  stats(): ReturnType<api.Communicator['stats']> {
    this.#context.session.waitClock.count();
    const { calls, slowCalls, waitedCalls, waitMs, bytesSent, bytesReceived, heap } = this.#context;
    const [sent, received] = heap?.traffic() ?? [0, 0];
    return {
      calls,
      slowCalls,
      waitedCalls,
      waitMs,
      bytesSent: bytesSent + sent,
      bytesReceived: bytesReceived + received,
    };
  }

  abort(reason?: unknown): void {
    const message = `rank ${this.rank} aborted${reason === undefined ? '.' : `: ${messageOf(reason)}`}`;
    this.#context.fail(new TuttiError('ERR_ABORTED', message, { ranks: [this.rank], cause: reason }));
  }

  close(): Promise<void> {
    return close(this.#context);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

export function communicatorOf(context: FullContext): api.Communicator {
  return new Communicator(context) as unknown as api.Communicator;
}

export const contextOf = (comm: api.Communicator): FullContext => contextIn(comm);

/** Another object for the same communicator, which `redirect` can take away from whoever holds it. */
export function twinOf(comm: api.Communicator): api.Communicator {
  return new Communicator(contextOf(comm), comm) as unknown as api.Communicator;
}

/** From now on, the calls of `comm` are calls of `other`, which has the same members. */
export function redirect(comm: api.Communicator, other: api.Communicator): void {
  const context = contextOf(other);
  setScope(comm, context);
  setContext(comm, context);
}
