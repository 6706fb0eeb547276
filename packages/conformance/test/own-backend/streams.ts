/** Ordered streams of bytes between every two ranks: rings in shared memory among threads, else `group.network`. */
import type { Departure, Group, Network, Outbound, Progress } from '@tutti/core/backend';

export interface Reader {
  read(from: number, bytes: Uint8Array): void;
  ended(from: number, how: Departure['how']): void;
}

export interface Streams {
  /** Keeps `bytes`, and calls back once they are out of this rank's hands. */
  write(to: number, bytes: Uint8Array, written: () => void): void;
  readonly progress: Progress;
  check(): void;
}

const RING_BYTES = 2 ** 18;

export async function overRings(group: Group, reader: Reader): Promise<Streams> {
  const { rank, size } = group;
  const headBytes = 4 * (size + 2 * size * size);
  const [shared] = await group.exchange(
    rank === 0 ? new SharedArrayBuffer(headBytes + size * size * RING_BYTES) : undefined,
  );
  // A word to wake each rank by, then how much has been written to and read from each ring.
  const words = new Int32Array(shared!, 0, headBytes / 4);
  const ringOf = (from: number, to: number): { at: number; data: Uint8Array } => ({
    at: size + 2 * (from * size + to),
    data: new Uint8Array(shared!, headBytes + (from * size + to) * RING_BYTES, RING_BYTES),
  });
  const peers = Array.from({ length: size }, (_, peer) => ({
    outward: ringOf(rank, peer),
    inward: ringOf(peer, rank),
    unsent: [] as { bytes: Uint8Array; written: () => void }[],
  }));
  let armedAt = 0;
  let isWaiting = false;
  let isPolling = false;

  function wake(peer: number): void {
    Atomics.add(words, peer, 1);
    Atomics.notify(words, peer);
  }

  function flush(to: number): boolean {
    const { outward, unsent } = peers[to];
    let moved = false;
    while (unsent.length > 0) {
      const [head, tail] = [Atomics.load(words, outward.at), Atomics.load(words, outward.at + 1)];
      const [next, start] = [unsent[0], head & (RING_BYTES - 1)];
      const count = Math.min(next.bytes.length, RING_BYTES - ((head - tail) | 0), RING_BYTES - start);
      if (count === 0) break;
      outward.data.set(next.bytes.subarray(0, count), start);
      next.bytes = next.bytes.subarray(count);
      Atomics.add(words, outward.at, count);
      wake(to);
      moved = true;
      if (next.bytes.length === 0) unsent.shift()!.written();
    }
    return moved;
  }

  function take(from: number): boolean {
    const { at, data } = peers[from].inward;
    const [head, tail] = [Atomics.load(words, at), Atomics.load(words, at + 1)];
    if (head === tail) return false;
    const start = tail & (RING_BYTES - 1);
    const bytes = data.slice(start, start + ((head - tail) | 0));
    Atomics.add(words, at + 1, bytes.length);
    wake(from);
    reader.read(from, bytes);
    return true;
  }

  function poll(): boolean {
    if (isPolling) return false;
    isPolling = true;
    const moved = peers.flatMap((_, peer) => [take(peer), flush(peer)]);
    isPolling = false;
    return moved.includes(true);
  }

  return {
    write(to, bytes, written) {
      if (peers[to].unsent.push({ bytes, written }) === 1) flush(to);
    },
    check() {
      for (let peer = 0; peer < size && !isPolling; peer++) {
        if (!group.hasExited(peer)) continue;
        while (poll());
        reader.ended(peer, 'exited');
      }
    },
    progress: {
      spinMs: 0,
      poll,
      arm: () => void (armedAt = Atomics.load(words, rank)),
      block: (ms) => void Atomics.wait(words, rank, armedAt, ms),
      wait(woken) {
        if (isWaiting) return;
        isWaiting = true;
        void Promise.resolve(Atomics.waitAsync(words, rank, armedAt).value).then(() => {
          isWaiting = false;
          woken();
        });
      },
    },
  };
}

export async function overNetwork(group: Group, network: Network, reader: Reader): Promise<Streams> {
  const outward = new Map<number, Outbound>();
  let onAccepted = (): void => {};
  let onRead: (() => void) | undefined;
  let hasRead = false;

  function read(from: number, bytes: Uint8Array): void {
    reader.read(from, bytes);
    hasRead = true;
    const woken = onRead;
    onRead = undefined;
    woken?.();
  }

  const address = await network.listen({
    accept: (rank, stream) => (outward.set(rank, stream), onAccepted()),
    broken() {},
  });
  (await group.exchange(address)).forEach((theirs, from) => {
    if (from === group.rank) return;
    const sink = {
      destination: () => undefined,
      filled() {},
      feed: (bytes: Uint8Array) => read(from, new Uint8Array(bytes)),
    };
    network.dial(theirs, sink, (ending) => reader.ended(from, ending === 'broken' ? 'silent' : 'exited'));
  });
  while (outward.size < group.size - 1) await new Promise<void>((resolve) => (onAccepted = resolve));

  return {
    write(to, bytes, written) {
      if (to === group.rank) setImmediate(() => (written(), read(to, bytes)));
      else if (outward.get(to)!.write([bytes], written)) written();
    },
    check() {},
    // The event loop does the reading.
    progress: {
      spinMs: 0,
      poll: () => hasRead && !(hasRead = false),
      arm() {},
      block() {
        throw new Error('core has blocked on a link that says it cannot');
      },
      wait: (woken) => void (onRead = woken),
    },
  };
}
