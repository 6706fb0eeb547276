/**
 * Looks for a message for a moment before the thread goes back to its event loop. Sleeping there and being woken takes
 * several times as long as all the rest of a short call.
 */
import { platform } from '#platform';

/** Several round trips of a short call, and too little to matter beside a long one. */
const POLL_MS = 0.05;
/** Calls that follow each other would never let the event loop turn, so polling stops this long after its last turn. */
const TURN_MS = 2;

export class PortPoller {
  private readonly giveWay = platform.machine.findGiveWay();
  private isScheduled = false;
  private turnAt: number | undefined;

  /** `poll` delivers one message if there is any. `prepare` sends what is still held, and says whether one is likely. */
  constructor(
    private readonly poll: () => boolean,
    private readonly prepare: () => boolean,
  ) {}

  /** Something has been sent or received, so another message may follow soon. */
  start(): void {
    // Without yielding its core, this thread could keep the very one that it waits for from running.
    if (this.isScheduled || this.giveWay === undefined) return;
    this.isScheduled = true;
    platform.afterMicrotasks(this.look);
  }

  private readonly turned = (): void => void (this.turnAt = undefined);

  private readonly look = (): void => {
    const isExpected = this.prepare();
    this.isScheduled = false;
    if (!isExpected) return;
    const now = platform.now();
    if (this.turnAt === undefined) platform.defer(this.turned);
    const until = Math.min(now + POLL_MS, (this.turnAt ??= now + TURN_MS));
    while (platform.now() < until) {
      if (this.poll()) return this.start();
      this.giveWay!();
    }
  };
}
