/**
 * Sends and receives of device buffers. The message is an ordinary one, of a copy in host memory, unless it is long and the
 * link can move it from device to device. A short one must not wait for its receive, so it is always copied.
 */
import { platform } from '#platform';
import type { Given } from '../checks.js';
import { newArray } from '../data/arrays.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { Region, type Elements } from '../data/region.js';
import type { Pending, Steps } from '../data/work.js';
import { inChunks, withTemporary } from '../device/regions.js';
import { TuttiError } from '../errors.js';
import { DeviceRecv, DeviceSend, type Transfer } from '../messages/device-path.js';
import type { MessageScope } from '../messages/mailbox.js';
import { EAGER_BYTES } from '../messages/pieces.js';
import { Recv, Send } from '../messages/operations.js';
import { needsEventLoop, refuseWaitSync } from '../runtime/blocking.js';
import type { Call } from '../runtime/call.js';
import type { Failure, Handle } from '../runtime/handle.js';
import { Operation } from '../runtime/operation.js';
import type { Attachment } from '../runtime/parts.js';
import { ownExtent } from './device-call.js';
import { Job } from './job.js';

/** Holds the user's buffer and handle, while `message` does the matching, the timeout and the signal. */
class StagedMessage extends Operation {
  declare readonly scope: MessageScope;
  message!: Send | Recv;
  /** The scope of `message`, which makes it a part of this operation. */
  readonly inner: MessageScope;
  /** Whether this send waits behind an earlier one, which may be from any device. */
  isHeld = false;
  /**
   * Whether the data goes from device to device. The operation then ends with that transfer, and not with `message`.
   */
  private isDirect = false;
  /** Advances the device's part. */
  wake = (): void => undefined;
  private job: Job | undefined;
  private timer: ReturnType<typeof setTimeout> | undefined;
  private readonly attachment: Attachment = { fail: (failure) => this.stop(failure), close() {} };

  constructor(
    scope: MessageScope,
    where: string,
    private readonly elements: Elements,
  ) {
    super(scope, where, {}, Infinity);
    this.inner = {
      context: scope.context,
      queue: scope.queue,
      parent: this as unknown as Call,
      holdsClaims: scope.holdsClaims,
    };
  }

  describe(): string {
    return this.message.describe();
  }

  eachBuffer(visit: (array: TypedArray, writes: boolean) => void): void {
    visit(this.elements as TypedArray, this.message instanceof Recv);
  }

  start(begin: () => void): Handle<unknown> {
    if (!this.admit()) return this.toHandle();
    this.startedAt = platform.now();
    this.scope.context.attachments.add(this.attachment);
    begin();
    const handle = refuseWaitSync(
      this.toHandle(),
      () => needsEventLoop(this.scope.context, this.elements) || this.isHeld,
    );
    this.scope.adopt?.(this);
    return handle;
  }

  /** Runs the copy to or from the device, within the communicator's timeout. */
  copy(steps: Steps, then: () => void): void {
    const { context } = this.scope;
    const advance = (): void => {
      if (job.advance() !== 'done') return;
      clearTimeout(this.timer);
      then();
    };
    const job = new Job(context, this, steps, advance);
    this.job = job;
    const limit = Math.min(this.message.timeoutMs, context.timeoutMs);
    const text = `rank ${context.rank} has waited ${limit} ms for its device in ${this.describe()}.`;
    const expire = (): void => context.fail(new TuttiError('ERR_TIMEOUT', text, { ranks: [context.rank] }));
    if (limit < 2 ** 31) this.timer = setTimeout(expire, limit);
    this.wake = (): void => void (job.isRunning || advance());
    advance();
  }

  transfer(steps: Steps): void {
    this.isDirect = true;
    this.copy(steps, () => this.finish());
  }

  /** Hands the message to the mailbox, and calls `then` once it has succeeded, unless it is direct. */
  post(then: () => void): void {
    const { message } = this;
    const { context } = this.scope;
    const settled = (): void => {
      if (message.failure !== undefined) this.stop(message.failure);
      else if (!this.isDirect) then();
    };
    try {
      void (message instanceof Send ? context.mailbox.send(message) : context.mailbox.recv(message));
    } catch (thrown) {
      return context.failFrom(this.describe(), thrown);
    }
    if (message.settled) settled();
    else message.onSettled = settled;
  }

  finish(): void {
    this.scope.context.attachments.delete(this.attachment);
    this.result = this.message.result;
    this.succeed();
  }

  private stop(failure: Failure): void {
    clearTimeout(this.timer);
    this.scope.context.attachments.delete(this.attachment);
    const stopping = this.job?.cancel();
    this.parent?.delayFailure(stopping);
    if (stopping) stopping.after(() => this.fail(failure));
    else this.fail(failure);
  }
}

function* once(start: () => Pending): Steps {
  yield start();
}

/** The send that offers a buffer to its receiver's device, if it can go there. */
function offerOf(staged: StagedMessage, to: number, tag: number, data: Region, options: Given): DeviceSend | undefined {
  const { context } = staged.scope;
  const extent = ownExtent(context, data);
  if (extent === undefined || data.byteLength <= EAGER_BYTES || !context.mailbox.device.reaches(to)) return undefined;
  const after = context.link.deviceLink!.checkpoint?.();
  const start = (transfer: Transfer): void => staged.transfer(once(() => transfer(extent, after)));
  const read = (use: (copy: TypedArray) => void): void => {
    const array = newArray('send', data.type, data.length);
    staged.copy(inChunks(data, 'load', 0, array), () => use(array));
  };
  return new DeviceSend(staged.inner, to, tag, data, options, start, read);
}

/** Sends a device's buffer, or anything else that must not overtake one. */
export function stageSend(
  scope: MessageScope,
  to: number,
  tag: number,
  type: ElementType | undefined,
  data: Elements,
  options: Given,
): Handle<unknown> {
  const { context } = scope;
  const staged = new StagedMessage(scope, type === undefined ? 'sendObject' : 'send', data);
  const offer = data instanceof Region ? offerOf(staged, to, tag, data, options) : undefined;
  const array = offer?.data ?? (data instanceof Region ? newArray('send', data.type, data.length) : data);
  staged.message = offer ?? new Send(staged.inner, to, tag, type, array, options);
  context.mailbox.heldSends ??= new Map<number, (() => boolean)[]>();
  const byReceiver = context.mailbox.heldSends;

  return staged.start(() => {
    const held = byReceiver.get(to) ?? [];
    let reading = true;
    const post = (): void => {
      if (offer !== undefined) context.mailbox.device.register(offer);
      staged.post(() => staged.finish());
      reading = false;
    };
    // Starts held sends in order, until one has to wait for its device. It is a loop, because having each send start
    // the next would nest as deep as the queue is long.
    const startHeld = (): void => {
      while (held.length > 0 && context.failure === undefined) if (!held.shift()!()) return;
      byReceiver.delete(to);
    };
    const begin = (): boolean => {
      let returned = false;
      staged.isHeld = false;
      if (data instanceof Region && offer === undefined)
        staged.copy(inChunks(data, 'load', 0, array), () => {
          post();
          // If the copy finished within this call, the loop that called it goes on to the next send.
          if (returned) startHeld();
        });
      else post();
      returned = true;
      return !reading;
    };
    held.push(begin);
    staged.isHeld = true;
    if (byReceiver.has(to)) return;
    byReceiver.set(to, held);
    startHeld();
  });
}

/** A transfer cannot wait for `out` to be free, so while that is still being sent from, it goes to a temporary buffer. */
function* receiveDirectly(
  staged: StagedMessage,
  out: Region,
  count: number,
  transfer: Transfer,
  after: unknown,
  whenFree: (store: () => void) => void,
): Steps {
  const { context } = staged.scope;
  const target = { ...ownExtent(context, out)!, length: count };
  let isFree = false;
  whenFree(() => {
    isFree = true;
    staged.wake();
  });
  if (isFree) return yield* once(() => transfer(target, after));
  yield* withTemporary(out.device!, out.type, count, function* (region) {
    const temporary = ownExtent(context, region)!;
    yield transfer(temporary, undefined);
    yield { advance: () => (isFree ? 'done' : 'waiting'), cancel() {} };
    yield context.link.deviceLink!.copy!([[temporary, target]]);
  });
}

/** Receives into a device's buffer. `whenFree` may delay the writing of `out`, by calling its argument later. */
export function stageRecv(
  scope: MessageScope,
  from: number,
  tag: number,
  out: Region,
  options: Given,
  whenFree = (store: () => void): void => store(),
): Handle<unknown> {
  const staged = new StagedMessage(scope, 'recv', out);
  const array = newArray('recv', out.type, out.length);
  const { deviceLink } = scope.context.link;
  const mayBeDirect =
    out.byteLength > EAGER_BYTES && deviceLink?.copy !== undefined && ownExtent(scope.context, out) !== undefined;
  const message = new (mayBeDirect ? DeviceRecv : Recv)(staged.inner, from, tag, out.type, array, options);
  staged.message = message;
  if (message instanceof DeviceRecv) {
    const after = deviceLink!.checkpoint?.();
    message.start = (transfer, count): void =>
      staged.transfer(receiveDirectly(staged, out, count, transfer, after, whenFree));
  }
  const store = (): void => {
    const { count } = message.result as { count: number };
    staged.copy(inChunks(out, 'store', 0, array.subarray(0, count)), () => staged.finish());
  };
  return staged.start(() => staged.post(() => whenFree(store)));
}
