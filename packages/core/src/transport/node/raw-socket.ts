/**
 * Reads and writes a socket's descriptor, without the event loop or Node's streams. That halves the time of a short call.
 *
 * It leans on `socket._handle.fd`, which Node does not promise. Unless that is a socket's descriptor, the socket works in
 * the public way.
 */
import { fstatSync, readSync, writeSync, writevSync } from 'node:fs';
import { Socket } from 'node:net';
import { findQuietRead, stagingBuffer } from '../../node/wasi.js';

/** Node's sockets have descriptors, which never block, except on Windows. */
export const HAS_DESCRIPTORS =
  process.platform !== 'win32' && !('bun' in process.versions || 'deno' in process.versions);

/** Every read is handled before the next begins, so all connections share one buffer. */
export const staging = stagingBuffer();

export class RawSocket {
  private written = 0;
  private quietRead: (() => number) | undefined | null = null;

  /** Returns undefined unless the socket is connected and its `_handle.fd` really is a socket's file descriptor. */
  static of(socket: Socket): RawSocket | undefined {
    const fd = (socket as { _handle?: { fd?: unknown } | null })._handle?.fd;
    try {
      // Without `bigint`, Node's next `realpathSync` takes this result for its own, and stops following symbolic links.
      // An `import` would then load a second copy of a package.
      const isSocket = HAS_DESCRIPTORS && fstatSync(fd as number, { bigint: true }).isSocket();
      return isSocket ? new RawSocket(socket, fd as number) : undefined;
    } catch {
      return undefined;
    }
  }

  private constructor(
    private readonly socket: Socket,
    private readonly fd: number,
  ) {
    // `bytesWritten` must include the raw writes, as programs and monitors count traffic by it.
    Object.defineProperty(socket, 'bytesWritten', {
      get: () => Reflect.get(Socket.prototype, 'bytesWritten', socket) + this.written,
    });
  }

  /**
   * Returns 0 if there is nothing to read, and at the stream's end. Throws on a failure: the kernel reports it only
   * once, so the event loop would never see it.
   */
  read(target: Uint8Array): number {
    if (this.socket.destroyed) return 0;
    if (this.quietRead === null) this.quietRead = findQuietRead(this.fd);
    const { quietRead } = this;
    if (target === staging && quietRead !== undefined) return quietRead();
    try {
      return readSync(this.fd, target, 0, target.length, null);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code === 'EAGAIN' || code === 'EINTR') return 0;
      throw error;
    }
  }

  /** Returns how many bytes it has written. The socket's own `write` takes the rest, and reports any failure. */
  write(pieces: readonly Uint8Array[]): number {
    if (this.socket.destroyed || this.socket.writableLength > 0) return 0;
    try {
      const count =
        pieces.length === 1 ? writeSync(this.fd, pieces[0], 0, pieces[0].length) : writevSync(this.fd, pieces);
      this.written += count;
      return count;
    } catch {
      return 0;
    }
  }
}
