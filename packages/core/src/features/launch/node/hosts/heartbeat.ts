/**
 * How each side learns that the other has gone without a word, which ssh would take many minutes to notice.
 *
 * A launcher may be alive and yet say nothing: it may be suspended, at a breakpoint or deep in a computation. So its
 * heartbeats come from a small process of their own, which writes to the same stream. One may thus land in the middle of a
 * message. It is a run of random bytes, which the agent takes out wherever it finds it.
 */
import { spawn, type ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import type { Writable } from 'node:stream';
import { NEWLINE } from './frames.js';
import { HEARTBEAT_MS } from './messages.js';

/** The high bits keep a newline out of it. */
export const newHeartbeat = (): Buffer => Buffer.from(randomBytes(16).map((byte) => byte | 0x80));

/** Starts the process, in a group of its own. */
export function startHeartbeats(heartbeat: Buffer, stream: Writable): ChildProcess {
  const escaped = [...heartbeat].map((byte) => `\\${byte.toString(8)}`).join('');
  const loop = `while kill -0 $PPID; do printf '${escaped}' >&3; command -p sleep ${HEARTBEAT_MS / 1000}; done`;
  // As the process's standard output, the stream would be made blocking, for the launcher too.
  return spawn('/bin/sh', ['-c', loop], {
    detached: true,
    stdio: ['ignore', 'ignore', 'ignore', stream],
  });
}

export class HeartbeatFilter {
  /** The last bytes, if they could be the start of a heartbeat. */
  private held: Buffer = Buffer.alloc(0);

  constructor(private readonly heartbeat: Buffer) {}

  /** Returns the pieces of the stream between its heartbeats. Nothing up to a newline is held back, and so no whole message is. */
  feed(bytes: Buffer): Buffer[] {
    const { heartbeat } = this;
    const pieces: Buffer[] = [];
    let rest = this.held.length === 0 ? bytes : Buffer.concat([this.held, bytes]);
    for (let at = rest.indexOf(heartbeat); at >= 0; at = rest.indexOf(heartbeat)) {
      pieces.push(rest.subarray(0, at));
      rest = rest.subarray(at + heartbeat.length);
    }
    const end = Math.max(rest.length - heartbeat.length + 1, rest.lastIndexOf(NEWLINE) + 1);
    this.held = rest.subarray(end);
    return [...pieces, rest.subarray(0, end)];
  }
}

/** Counts turns of a timer and not time, so that a pause of this process is not taken for the other's silence. */
export class SilenceWatch {
  private missed = 0;
  private readonly timer: NodeJS.Timeout;

  constructor(patience: number, giveUp: () => void) {
    this.timer = setInterval(() => {
      this.missed++;
      if (this.missed === patience) giveUp();
    }, HEARTBEAT_MS);
  }

  heard(): void {
    this.missed = 0;
  }

  stop(): void {
    clearInterval(this.timer);
  }
}
