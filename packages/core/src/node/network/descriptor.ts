/**
 * Reads and writes a socket's descriptor, without the event loop or Node's streams. That halves the time of a short call.
 *
 * It leans on two things that Node does not promise: `socket._handle.fd`, and WASI. Where either is missing or does not
 * behave, sockets work in the public way.
 */
import { fstatSync, readSync, writeSync } from 'node:fs';
import { createRequire } from 'node:module';
import { Socket } from 'node:net';

/** Node's sockets have descriptors, which never block, except on Windows. */
export const HAS_DESCRIPTORS =
  process.platform !== 'win32' && !('bun' in process.versions || 'deno' in process.versions);

const STAGING_BYTES = 96 * 1024;
/** WASI reads into a WebAssembly memory. After the staging buffer come its place and length, those of no bytes, and a count. */
const [VECTOR, EMPTY_VECTOR, COUNT] = [STAGING_BYTES, STAGING_BYTES + 8, STAGING_BYTES + 16];
const [WASI_AGAIN, WASI_INTERRUPTED] = [6, 27];
const memory = makeMemory();
const buffer = memory?.buffer ?? new ArrayBuffer(COUNT + 4);
const words = new Uint32Array(buffer);
words[VECTOR / 4 + 1] = STAGING_BYTES;

/** Every read is handled before the next begins, so all connections share one buffer. */
export const staging = new Uint8Array(buffer, 0, STAGING_BYTES);

/** Nothing where there is no WebAssembly, or no address space for its guard regions. */
function makeMemory(): WebAssembly.Memory | undefined {
  try {
    return new WebAssembly.Memory({ initial: 2, maximum: 2 });
  } catch {
    return undefined;
  }
}

type WasiRead = (fd: number, vectors: number, vectorCount: number, count: number) => number;

/** `readSync` throws when there is nothing to read, which takes longer than the whole of a call. WASI returns a number. */
function quietReadOf(fd: number): WasiRead | undefined {
  // eslint-disable-next-line @typescript-eslint/unbound-method -- it is only put back
  const { emitWarning } = process;
  // Node warns that WASI is experimental, which is no concern of a program that never asked for it.
  process.emitWarning = (): void => undefined;
  try {
    const { WASI } = createRequire(import.meta.url)('node:wasi') as typeof import('node:wasi');
    const wasi = new WASI({ version: 'preview1', stdin: fd, stdout: fd, stderr: fd });
    wasi.initialize({ exports: { memory } });
    const read = wasi.wasiImport.fd_read as WasiRead;
    // A read of no bytes takes nothing from the socket.
    words[COUNT / 4] = 1;
    return read(0, EMPTY_VECTOR, 1, COUNT) === 0 && words[COUNT / 4] === 0 ? read : undefined;
  } catch {
    return undefined;
  } finally {
    process.emitWarning = emitWarning;
  }
}

export class Descriptor {
  private written = 0;
  private quietRead: WasiRead | undefined | null = null;

  /** Nothing unless the socket is connected, and the number that it shows is a socket's. */
  static of(socket: Socket): Descriptor | undefined {
    const fd = (socket as { _handle?: { fd?: unknown } | null })._handle?.fd;
    return HAS_DESCRIPTORS && typeof fd === 'number' && fd >= 0 && fstatSync(fd).isSocket()
      ? new Descriptor(socket, fd)
      : undefined;
  }

  private constructor(
    private readonly socket: Socket,
    private readonly fd: number,
  ) {
    // Programs and their monitors count traffic by this.
    Object.defineProperty(socket, 'bytesWritten', {
      get: () => Reflect.get(Socket.prototype, 'bytesWritten', socket) + this.written,
    });
  }

  /** Returns 0 if there is nothing to read, and at the stream's end. The kernel reports a failure only once, so it throws. */
  read(target: Uint8Array): number {
    if (this.socket.destroyed) return 0;
    if (this.quietRead === null) this.quietRead = quietReadOf(this.fd);
    const { quietRead } = this;
    if (target === staging && quietRead !== undefined) {
      const status = quietRead(0, VECTOR, 1, COUNT);
      if (status === 0) return words[COUNT / 4];
      if (status === WASI_AGAIN || status === WASI_INTERRUPTED) return 0;
      throw new Error(`reading failed with WASI's error ${status}`);
    }
    try {
      return readSync(this.fd, target, 0, target.length, null);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code === 'EAGAIN' || code === 'EINTR') return 0;
      throw error;
    }
  }

  /** Returns how many bytes it has written. The socket's own `write` takes the rest, and reports any failure. */
  write(bytes: Uint8Array): number {
    if (this.socket.destroyed || this.socket.writableLength > 0) return 0;
    try {
      const count = writeSync(this.fd, bytes, 0, bytes.length);
      this.written += count;
      return count;
    } catch {
      return 0;
    }
  }
}
