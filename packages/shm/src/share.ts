/**
 * One process's connections to the others of its host. Besides the heap's file, it has two pipes. Peers write to its
 * doorbell to wake it. Nobody writes to its life pipe, which it alone holds open, so that the pipe's readers see it
 * hang up when the process ends.
 */
import { Socket, type SocketConstructorOpts } from 'node:net';
import type { HostShare, ProgressShareSource, ThreadIds } from '@tutti/core/internal';
import { checked, type Addon } from './addon.js';
import { accept, pathOf, type DescriptorPath } from './descriptors.js';
import { mapUnder } from './pages.js';
import { checkReachable, isPaused, ownThread, siblingOf, type Thread } from './threads.js';

interface ShareAddress {
  readonly heap: DescriptorPath | undefined;
  readonly doorbell: DescriptorPath;
  readonly life: DescriptorPath;
  readonly thread: Thread;
}

const POLLIN = 1;
/** `poll` skips an entry with this descriptor. */
const NONE = -1;
/** The entries that `poll` takes: the doorbell, a transport's descriptor, then each peer's life pipe. */
const [DOORBELL, TRANSPORT, FIRST_LIFE] = [0, 1, 2];
const LONGEST_BLOCK_MS = 1000;
const DISCARDED = Buffer.alloc(256);

export class Share implements HostShare {
  /** Every pipe belongs to a socket, which Node closes even if this thread is terminated. */
  private readonly sockets: Socket[] = [];
  private readonly doorbell: number;
  private readonly life: number;
  private readonly doorbells: number[] = [];
  private entries = new Int32Array(0);
  private readonly ended = new Set<number>();
  private file: number | undefined;
  private addresses: readonly ShareAddress[] = [];
  /** The heap's first byte. It keeps the heap mapped for as long as the handler of fences may read it. */
  private start: Uint8Array | undefined;
  private dropGuard: (() => void) | undefined;
  private onEnd: (() => void) | undefined;
  private onWake: (() => void) | undefined;

  constructor(private readonly addon: Addon) {
    try {
      const [doorbell, bell] = this.makePipe();
      this.doorbell = this.listen(doorbell, this.woken);
      this.hold(bell);
      const [unread, life] = this.makePipe();
      addon.close(unread);
      this.life = this.hold(life);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  private makePipe(): Int32Array {
    const ends = new Int32Array(2);
    checked('pipe', this.addon.makePipe(ends));
    return ends;
  }

  private keep(options: SocketConstructorOpts): Socket {
    const socket = new Socket(options).unref().on('error', () => undefined);
    this.sockets.push(socket);
    return socket;
  }

  private hold(fd: number): number {
    this.keep({ fd, readable: false, writable: true });
    return fd;
  }

  private listen(fd: number, onByte: () => void, onEnd?: () => void): number {
    const callback = (): boolean => {
      onByte();
      return true;
    };
    const onread = { buffer: DISCARDED, callback };
    const socket = this.keep({ fd, readable: true, writable: false, onread } as SocketConstructorOpts);
    if (onEnd !== undefined) socket.once('end', onEnd);
    return fd;
  }

  create(buffer: ArrayBufferLike): void {
    this.file = checked('memfd_create', this.addon.createFile(buffer.byteLength));
    mapUnder(this.addon, buffer, this.file, 0);
  }

  address(): ShareAddress {
    const heap = this.file === undefined ? undefined : pathOf(this.file);
    return { heap, doorbell: pathOf(this.doorbell), life: pathOf(this.life), thread: ownThread(this.addon) };
  }

  join(addresses: readonly ShareAddress[], localRank: number, buffer: ArrayBufferLike): void {
    const { addon } = this;
    if (localRank > 0) {
      this.file = accept(addon, addresses[0].heap!, true);
      mapUnder(addon, buffer, this.file, localRank);
    }
    const lives = addresses.map(({ doorbell, life }, other) => {
      // The doorbell is opened for reading too, so that this process gets no SIGPIPE from one whose owner has died.
      this.doorbells.push(this.hold(accept(addon, doorbell, true)));
      if (other === localRank) return NONE;
      const end = (): void => {
        this.markEnded(other);
        this.onEnd?.();
      };
      return this.listen(accept(addon, life, false), () => undefined, end);
    });
    this.entries = Int32Array.from([this.doorbell, NONE, ...lives].flatMap((descriptor) => [descriptor, POLLIN]));
    this.addresses = addresses;
    for (const { thread } of addresses) checkReachable(addon, addresses[localRank].thread, thread);
    this.start = new Uint8Array(buffer, 0, 1);
  }

  seal(writingAt: number, onEnd: () => void): void {
    this.dropGuard = this.addon.guard(this.start!, writingAt);
    this.onEnd = onEnd;
    this.closeFile();
  }

  private closeFile(): void {
    if (this.file !== undefined) this.addon.close(this.file);
    this.file = undefined;
  }

  doorbellOf(localRank: number): number {
    return this.doorbells[localRank];
  }

  wake(localRank: number): void {
    this.addon.ring(this.doorbells[localRank] ?? NONE);
  }

  wait(woken: () => void): void {
    this.onWake = woken;
  }

  private readonly woken = (): void => {
    const { onWake } = this;
    this.onWake = undefined;
    onWake?.();
  };

  block(ms: number, descriptor = NONE): void {
    const hasNews = this.poll(Math.min(ms, LONGEST_BLOCK_MS), descriptor);
    if (this.isReady(DOORBELL)) {
      this.addon.drain(this.doorbell);
      // The event loop may also be waiting on the doorbell, and would now miss the byte that was drained.
      if (this.onWake !== undefined) queueMicrotask(this.woken);
    }
    if (hasNews) this.onEnd?.();
  }

  refresh(): void {
    this.poll(0, NONE);
  }

  hasEnded(localRank: number): boolean {
    return this.ended.has(localRank);
  }

  forProgressThread(): ProgressShareSource {
    const module = new URL('./progress-share.js', import.meta.url).href;
    return { module, data: this.addresses.map(({ doorbell }) => doorbell) };
  }

  private threadOf(localRank: number, progressThread: ThreadIds | undefined): Thread {
    const { thread } = this.addresses[localRank];
    return progressThread === undefined ? thread : siblingOf(thread, progressThread);
  }

  isPaused(localRank: number, progressThread?: ThreadIds): boolean {
    return isPaused(this.threadOf(localRank, progressThread));
  }

  fence(localRank: number, progressThread?: ThreadIds): boolean {
    const { pid, tid, signal } = this.threadOf(localRank, progressThread);
    return this.addon.signal(pid, tid, signal) === 0;
  }

  unfence(fence: number): void {
    this.addon.unfence(this.start!, fence);
  }

  /** Waits for an event for up to `ms`. Returns whether a peer has ended since the last poll. */
  private poll(ms: number, descriptor: number): boolean {
    const { entries, ended } = this;
    const before = ended.size;
    entries[2 * TRANSPORT] = descriptor;
    if (this.addon.poll(entries, ms) <= 0) return false;
    for (let localRank = 0; localRank < this.doorbells.length; localRank++)
      if (this.isReady(FIRST_LIFE + localRank)) this.markEnded(localRank);
    return ended.size > before;
  }

  /** An entry's second word holds the events asked for, and above them those that happened. */
  private isReady(entry: number): boolean {
    return this.entries[2 * entry + 1] >>> 16 !== 0;
  }

  private markEnded(localRank: number): void {
    this.ended.add(localRank);
    this.entries[2 * (FIRST_LIFE + localRank)] = NONE;
  }

  close(): void {
    this.dropGuard?.();
    this.onEnd = undefined;
    this.onWake = undefined;
    this.dropGuard = undefined;
    this.entries = new Int32Array(0);
    this.doorbells.length = 0;
    this.closeFile();
    for (const socket of this.sockets.splice(0)) socket.destroy();
  }
}
