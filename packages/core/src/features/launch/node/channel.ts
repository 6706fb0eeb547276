/** The channel from a process of `tutti run` to its launcher. Each message is a line of JSON. */
import { writeSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { inspect } from 'node:util';
import type { TuttiError } from '../../../errors.js';
import type { News } from '../../../membership/news.js';
import type { Exit } from './job.js';

export type Uncaught = Required<Pick<Exit, 'uncaught' | 'errorCode'>>;
export type ChannelMessage = { readonly news: News } | Uncaught;

/** Returns false if the launcher has gone. */
export function writeChannel(descriptor: number, message: ChannelMessage): boolean {
  try {
    writeSync(descriptor, `${JSON.stringify(message)}\n`);
    return true;
  } catch {
    return false;
  }
}

/** A process that could not be started has no channel. */
export function readChannel(channel: Readable | null | undefined, receive: (message: ChannelMessage) => void): void {
  let unfinished = '';
  channel?.setEncoding('utf8').on('data', (text: string) => {
    const lines = (unfinished + text).split('\n');
    unfinished = lines.pop()!;
    for (const message of lines.flatMap(parse)) receive(message);
  });
}

/** The user's program may write something else to the same descriptor, which must not end the launcher. */
function parse(line: string): ChannelMessage[] {
  try {
    const message = JSON.parse(line) as ChannelMessage;
    return 'news' in message || 'uncaught' in message ? [message] : [];
  } catch {
    return [];
  }
}

/** A communicator fails on every rank with the same error. Each process sends it to the launcher, which prints it once. */
export function sendUncaughtErrors(descriptor: number): void {
  process.on('uncaughtExceptionMonitor', (error: unknown) => {
    const isHandled = process.listenerCount('uncaughtException') > 0 || process.hasUncaughtExceptionCaptureCallback();
    // The program may have a copy of core of its own, so the error is known by its name and not by its class.
    if (isHandled || !(error instanceof Error) || error.name !== 'TuttiError') return;
    // Exiting from here would skip any monitor that the program has added.
    if (process.listenerCount('uncaughtExceptionMonitor') > 1) return;
    if (writeChannel(descriptor, { uncaught: inspect(error), errorCode: (error as TuttiError).code })) process.exit(1);
  });
}
