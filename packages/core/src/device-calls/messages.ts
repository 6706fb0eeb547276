/** Sends and receives of device buffers. The message itself is an ordinary one, of a copy in host memory. */
import { platform } from '#platform';
import type { Given } from '../checks.js';
import { newArray } from '../data/arrays.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { Region, type Elements } from '../data/region.js';
import type { Steps } from '../data/work.js';
import { inChunks } from '../device/regions.js';
import { TuttiError } from '../errors.js';
import type { MessageScope } from '../messages/mailbox.js';
import { Recv, Send } from '../messages/operations.js';
import { needsEventLoop, refuseWaitSync } from '../runtime/blocking.js';
import type { Call } from '../runtime/call.js';
import type { Failure, Handle } from '../runtime/handle.js';
import { Operation } from '../runtime/operation.js';
import type { Attachment } from '../runtime/parts.js';
import { Job } from './job.js';

/** Holds the user's buffer and handle, while `message` does the matching, the timeout and the signal. */
class StagedMessage extends Operation {
  declare readonly scope: MessageScope;
  message!: Send | Recv;
  /** The scope of `message`, which makes it a part of this operation. */
  readonly inner: MessageScope;
  /** It waits behind another send, which may be of any device. */
  isHeld = false;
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

  /** Runs the device's part, which is given as long as a collective. */
  copy(steps: Steps, then: () => void): void {
    const { context } = this.scope;
    const advance = (): void => {
      if (job.advance() !== 'done') return;
      clearTimeout(this.timer);
      then();
    };
    const job = (this.job = new Job(context, this, steps, advance));
    const limit = Math.min(this.message.timeoutMs, context.timeoutMs);
    const text = `rank ${context.rank} has waited ${limit} ms for its device in ${this.describe()}.`;
    const expire = (): void => context.fail(new TuttiError('ERR_TIMEOUT', text, { ranks: [context.rank] }));
    if (limit < 2 ** 31) this.timer = setTimeout(expire, limit);
    advance();
  }

  /** Hands the message to the mailbox, and calls `then` once it has succeeded. */
  post(then: () => void): void {
    const { message } = this;
    const { context } = this.scope;
    const settled = (): void => (message.failure === undefined ? then() : this.stop(message.failure));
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
  const array = data instanceof Region ? newArray('send', data.type, data.length) : data;
  staged.message = new Send(staged.inner, to, tag, type, array, options);
  const byReceiver = (context.mailbox.heldSends ??= new Map<number, (() => boolean)[]>());

  return staged.start(() => {
    const line = byReceiver.get(to) ?? [];
    let reading = true;
    const post = (): void => {
      staged.post(() => staged.finish());
      reading = false;
    };
    // A loop, where calling the next in line would nest as deep as the line is long.
    const serve = (): void => {
      while (line.length > 0 && context.failure === undefined) if (!line.shift()!()) return;
      byReceiver.delete(to);
    };
    const begin = (): boolean => {
      let returned = false;
      staged.isHeld = false;
      if (data instanceof Region) staged.copy(inChunks(data, 'load', 0, array), () => (post(), returned && serve()));
      else post();
      returned = true;
      return !reading;
    };
    line.push(begin);
    staged.isHeld = true;
    if (byReceiver.has(to)) return;
    byReceiver.set(to, line);
    serve();
  });
}

/** `whenFree` may hold back the writing of `out`. */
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
  const message = (staged.message = new Recv(staged.inner, from, tag, out.type, array, options));
  const store = (): void => {
    const { count } = message.result as { count: number };
    staged.copy(inChunks(out, 'store', 0, array.subarray(0, count)), () => staged.finish());
  };
  return staged.start(() => staged.post(() => whenFree(store)));
}
