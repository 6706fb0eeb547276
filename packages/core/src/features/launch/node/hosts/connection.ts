/** The launcher's connection to one agent, from the start of ssh to its end. */
import { spawn, type ChildProcess, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { stripVTControlCharacters } from 'node:util';
import { messageOf } from '../../../../wording.js';
import type { Host } from '../../hosts.js';
import { sendSignal } from '../process-groups.js';
import type { Reaper } from '../reaper.js';
import { FrameReader, writeFrame } from './frames.js';
import { newHeartbeat, SilenceWatch, startHeartbeats } from './heartbeat.js';
import {
  GREETING,
  HEARTBEAT_MS,
  LAUNCHER_PATIENCE,
  READY,
  type FromAgent,
  type Requests,
  type ToAgent,
} from './messages.js';
import { adviceFor, bootScript, shellArguments } from './ssh.js';

const GREETING_LINE = new RegExp(`\\n${GREETING}([^\\n]*)\\n`);
/** How much is kept of what a login prints, on each stream. */
const MOST_TEXT = 16_384;
/** How long to go on reading after ssh has exited. A process that it has left behind may hold its streams open. */
const DRAIN_MS = 500;

/** How every host of a job is reached. */
export interface Access {
  readonly ssh: string | undefined;
  /** The working directory and the file that a host must have. */
  readonly folder: string;
  readonly script: string | undefined;
  /** How long a host may take to greet. */
  readonly timeoutMs: number;
  readonly reaper: Reaper;
}

export class Connection {
  /** Resolves to whether the agent has started. */
  readonly opened: Promise<boolean>;
  /** Resolves once ssh has ended, to why it has, in words that follow the host's name. */
  readonly closed: Promise<string>;
  isOpen = false;
  private readonly ssh: ChildProcessWithoutNullStreams;
  /** The process groups that are killed when the connection ends. */
  private readonly groups: number[] = [];
  private readonly heartbeat = newHeartbeat();
  private readonly reader = new FrameReader<FromAgent>();
  private readonly answers: ((value: unknown) => void)[] = [];
  private silence: SilenceWatch;
  private onOpened!: (isOpen: boolean) => void;
  /** What the login has printed, as Latin-1. It is undefined once the agent has greeted. */
  private banner: string | undefined = '';
  private complaints = '';
  private why: string | undefined;

  constructor(
    private readonly host: Host,
    private readonly access: Access,
    private readonly receive: (message: FromAgent) => void,
  ) {
    const script = bootScript(access, this.heartbeat);
    // In a session of its own, ssh gets no Ctrl-C, and has no terminal on which to ask a question.
    this.ssh = this.own(spawn('/bin/sh', shellArguments(host, access.ssh), { detached: true }));
    this.silence = new SilenceWatch(Math.ceil(access.timeoutMs / HEARTBEAT_MS), () =>
      this.destroy(`did not answer within ${access.timeoutMs} ms (TUTTI_JOIN_TIMEOUT_MS)${this.lastComplaints()}`),
    );
    this.opened = new Promise((resolve) => {
      this.onOpened = resolve;
    });
    this.closed = this.untilClosed();
    // A process that could not be started may have no streams.
    this.ssh.stdin?.on('error', () => undefined).write(script);
    this.ssh.stdout?.on('data', (bytes: Buffer) => this.read(bytes));
    this.ssh.stderr?.setEncoding('utf8').on('data', (text: string) => {
      this.complaints = (this.complaints + text).slice(-MOST_TEXT);
    });
  }

  send(message: ToAgent): void {
    if (this.isOpen) writeFrame(this.ssh.stdin, message);
  }

  /** Rejects if the connection ends first. */
  ask<Name extends keyof Requests>(
    name: Name,
    ...args: Parameters<Requests[Name]>
  ): Promise<Awaited<ReturnType<Requests[Name]>>> {
    return new Promise((resolve, reject) => {
      void this.opened.then(() => {
        this.answers.push(resolve as (value: unknown) => void);
        this.send({ type: 'request', name, args });
      });
      void this.closed.then((why) => reject(new Error(`${this.host.name} ${why}`)));
    });
  }

  /** Ends ssh. The agent then kills its ranks, as soon as it notices. */
  destroy(why: string): void {
    this.why ??= why;
    this.isOpen = false;
    for (const group of this.groups.splice(0)) {
      sendSignal(-group, 'SIGKILL');
      this.access.reaper.toggle(-group);
    }
  }

  private own<Child extends ChildProcess>(child: Child): Child {
    child.on('error', (error) => this.destroy(`cannot be reached: ${error.message}.`));
    if (child.pid !== undefined) {
      this.groups.push(child.pid);
      this.access.reaper.toggle(-child.pid);
    }
    return child;
  }

  private read(bytes: Buffer): void {
    if (this.why !== undefined) return;
    if (this.banner !== undefined) return this.readGreeting(this.banner + bytes.toString('latin1'));
    this.silence.heard();
    for (const message of this.messagesIn(bytes)) {
      if (message.type === 'answer') this.answers.shift()!(message.value);
      else if (message.type === 'failed') this.destroy(`has failed: ${message.why}.`);
      else this.receive(message);
    }
  }

  private messagesIn(bytes: Buffer): FromAgent[] {
    try {
      return this.reader.feed(bytes);
    } catch (error) {
      this.destroy(`cannot be understood: ${messageOf(error)}.`);
      return [];
    }
  }

  private readGreeting(text: string): void {
    const match = GREETING_LINE.exec(text);
    this.banner = match === null ? text.slice(-MOST_TEXT) : undefined;
    if (match === null) return;
    if (match[1] !== READY) return this.destroy(Buffer.from(match[1], 'latin1').toString());
    this.complaints = '';
    this.silence.stop();
    this.silence = new SilenceWatch(LAUNCHER_PATIENCE, () =>
      this.destroy(`has been silent for ${(LAUNCHER_PATIENCE * HEARTBEAT_MS) / 1000} s.`),
    );
    this.isOpen = true;
    this.own(startHeartbeats(this.heartbeat, this.ssh.stdin));
    this.onOpened(true);
    this.read(Buffer.from(text.slice(match.index + match[0].length), 'latin1'));
  }

  /** The last lines that ssh or the login has printed, as the end of a sentence. */
  private lastComplaints(): string {
    const text = this.complaints.trim() || Buffer.from(this.banner ?? '', 'latin1').toString();
    const lines = stripVTControlCharacters(text).match(/[^\p{Cc}\s][^\p{Cc}]*/gu);
    return lines === null
      ? '.'
      : `: ${lines
          .slice(-3)
          .join(' ')
          .replace(/[.\s]*$/, '.')}${adviceFor(this.host, text)}`;
  }

  private async untilClosed(): Promise<string> {
    const { ssh } = this;
    let timer: NodeJS.Timeout | undefined;
    await new Promise((resolve) => {
      ssh.on('error', resolve).on('close', resolve);
      ssh.on('exit', () => {
        timer = setTimeout(() => setImmediate(resolve, undefined), DRAIN_MS);
      });
    });
    clearTimeout(timer);
    this.silence.stop();
    const what = this.banner === undefined ? 'has closed its connection' : 'cannot be reached';
    const status = ssh.signalCode ?? `status ${ssh.exitCode}`;
    this.destroy(`${what} (${status})${this.lastComplaints()}`);
    ssh.stdio?.forEach((stream) => stream?.destroy());
    this.onOpened(false);
    return this.why!;
  }
}
