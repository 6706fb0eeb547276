/**
 * A rank's standard streams. They stay Node's own objects, as its console may already hold them. Node promises neither
 * `_writev` nor `_handle.setBlocking`. Without them, output goes through the public API, and the last of it may be lost on exit.
 */
import { createReadStream, fstatSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { Backlog } from '../backlog.js';
import type { StreamName, Terminals } from '../output.js';
import type { ThreadData, ThreadMessage } from '../threads.js';

const NAMES: readonly StreamName[] = ['stdout', 'stderr'];

/**
 * Makes writes to pipes block. Otherwise Node buffers without limit what a pipe cannot take at once, and drops it on
 * exit.
 */
export function blockOnPipes(): void {
  for (const name of NAMES)
    (process[name] as { _handle?: { setBlocking?(on: boolean): void } })._handle?.setBlocking?.(true);
}

/**
 * Sends each write of a thread to the launcher at once. Node's own streams send one write, and hold the rest until the
 * worker's event loop turns, which it may never do.
 */
export function sendOutput({ port, backlog: buffer }: ThreadData['tutti']): void {
  const backlog = new Backlog(buffer);
  for (const [i, stream] of NAMES.entries()) {
    Object.defineProperty(process[stream], 'fd', { value: i + 1, configurable: true });
    process[stream]._writev = (chunks: { chunk: string | Uint8Array; encoding: BufferEncoding }[], done): void => {
      for (const { chunk, encoding } of chunks) {
        const bytes = new Uint8Array(typeof chunk === 'string' ? Buffer.from(chunk, encoding) : chunk);
        backlog.add(bytes);
        // Not transferred: once a thread has detached any buffer, V8 slows every loop over a typed array there.
        port.postMessage({ stream, bytes } satisfies ThreadMessage);
      }
      done();
    };
  }
}

function openInput(): Readable {
  // `transport/node/raw-socket.ts` says why it asks for bigints.
  const stats = fstatSync(0, { bigint: true });
  const tty = process.getBuiltinModule('node:tty');
  if (!tty.isatty(0) && !stats.isFIFO() && !stats.isSocket()) return createReadStream('', { fd: 0, autoClose: false });
  const { Socket } = process.getBuiltinModule('node:net');
  // A socket would otherwise read ahead, and take input that is meant for the next command.
  const options = { fd: 0, readable: true, writable: false, pauseOnCreate: true };
  const input = tty.isatty(0) ? new tty.ReadStream(0) : new Socket(options);
  // As with Node's own, a paused input does not keep the program running.
  input.on('pause', () => input.unref()).on('resume', () => input.ref());
  return input.on('newListener', (event) => event === 'readable' && input.ref());
}

/** Gives this thread the process's standard input, once it asks for it. */
export function readInput(): void {
  let input: Readable | undefined;
  const get = (): Readable => {
    input ??= Object.assign(openInput(), { fd: 0 });
    return input;
  };
  Object.defineProperty(process, 'stdin', { get, configurable: true, enumerable: true });
}

const TERMINAL_METHODS = [
  'getColorDepth',
  'hasColors',
  'getWindowSize',
  'cursorTo',
  'moveCursor',
  'clearLine',
  'clearScreenDown',
] as const;

/** Makes the streams look like terminals where the launcher passes them on to one. */
export function imitateTerminals(terminals: Terminals): void {
  for (const name of NAMES) {
    if (terminals[name] === undefined || process[name].isTTY) continue;
    const { prototype } = process.getBuiltinModule('node:tty').WriteStream;
    const methods = Object.fromEntries(TERMINAL_METHODS.map((method) => [method, Reflect.get(prototype, method)]));
    Object.assign(process[name], methods, terminals[name], { isTTY: true });
  }
}
