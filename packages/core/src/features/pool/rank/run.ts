/** One call on the rank that has taken it. */
import { STREAM_CREDIT } from '../protocol.js';
import type { MailboxWriter } from '../shared-memory/mailbox.js';
import { Cancellation } from '../../rpc/cancellation.js';

export class Run extends Cancellation {
  /** The rank has sent its last record for this call. */
  isOver = false;
  startedAt: number | undefined = undefined;
  /** What a stream may still send, and the function that resumes it once it has run out. */
  credit = STREAM_CREDIT;
  resume: (() => void) | undefined = undefined;

  constructor(
    readonly id: number,
    readonly epoch: number,
    private readonly mailbox: MailboxWriter | undefined,
  ) {
    super();
  }

  /** Among threads this needs no turn of the event loop, so a method that blocks can poll its signal. */
  override get isCancelled(): boolean {
    const how = super.isCancelled ? undefined : this.mailbox?.cancellationOf(this.id);
    if (how !== undefined) this.cancel(how === 'timeout');
    return super.isCancelled;
  }
}
