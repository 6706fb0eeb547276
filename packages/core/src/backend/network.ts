/** Authenticated byte streams between the processes of one job, encrypted when they leave the host. */

/** Where a rank listens. It may have further properties, so pass it on whole. */
export interface Address {
  /** A host's name or IP address. */
  readonly host: string;
  /** A TCP port. */
  readonly port: number;
}

/** Takes what a dialled connection reads. */
export interface Sink {
  /** Where the next bytes belong, if they can go straight there. */
  destination(): Uint8Array | undefined;
  /** `count` bytes were put in the last destination. */
  filled(count: number): void;
  /** Bytes that had no destination. They are valid only during the call. */
  feed(bytes: Uint8Array): void;
}

/** The reading end of a stream. The reader dials, because only a dialled socket can read into a chosen buffer. */
export interface Inbound {
  /** Gives the sink what has arrived, without the event loop, and returns whether anything had. Not every stream can. */
  readonly pull?: () => boolean;
  /** Stops or resumes reading, which holds the writer back. Not every stream can. */
  readonly setPaused?: (isPaused: boolean) => void;
}

/** The writing end of a stream. */
export interface Outbound {
  /** Returns whether all was written at once. If not, the pieces are read, in order, until `drained` is called. */
  write(pieces: readonly Uint8Array[], drained: () => void): boolean;
}

/**
 * Why a stream ended: `'closed'` if the writer closed it or exited, `'absent'` if nothing listens at its address on
 * this host, and `'broken'` for any other reason.
 */
export type Ending = 'closed' | 'absent' | 'broken';

/** Takes the streams that peers dial. */
export interface Acceptor {
  /** Takes the stream on which this rank writes to `rank`, which has dialled it. */
  accept(rank: number, stream: Outbound): void;
  /** Reports that writing to a rank failed. The stream from that rank is the better guide to why. */
  broken(rank: number, why: string): void;
}

/** Nothing here keeps the process alive, and core closes all of it after the link. */
export interface Network {
  /** What carries the streams, if it is not TCP. */
  readonly kind?: string;
  /** Some rank is on another host. Otherwise a backend's own traffic must stay on loopback. */
  readonly spansHosts?: boolean;
  /** The two ends of this rank's connection to the rendezvous, which show what network reaches the other hosts. */
  readonly route?: { readonly localAddress: string; readonly remoteAddress: string };
  /** Accepts the job's ranks, on loopback unless the job spans hosts. Strangers never reach `accept`. */
  listen(acceptor: Acceptor): Promise<Address>;
  /** Waits for as long as the peer is alive but busy. */
  dial(address: Address, sink: Sink, ended: (ending: Ending, why: string) => void): Inbound;
}
