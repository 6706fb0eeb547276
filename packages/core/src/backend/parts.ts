/** The parts that core assembles a link from: a heap, a transport and a device. None of them knows another. */
import type { DeviceLink } from './device-link.js';
import type { Group, Member } from './group.js';
import type { Backend, FoldSpec, HostMemory, Link, LinkEvents, Progress } from './link.js';
import type { ProcessIdentity } from './machine.js';
import type { Network } from './network.js';
import type { HeapEngines } from './internal.js';

/** Which ranks are on which host. Ranks are world ranks. */
export interface Topology {
  /** For each rank, the lowest rank on its host. */
  readonly hosts: readonly number[];
  /** The ranks on this rank's host, this one too. */
  readonly localRanks: readonly number[];
  /** The process of each rank. It is empty among threads. */
  readonly processes: readonly ProcessIdentity[];
  /** This host's ranks outnumber the cores that they have between them. */
  readonly isCrowded: boolean;
  /** Some rank `needsProtection`. In a world that has grown, the earlier and the added ranks may differ in that. */
  readonly needsProtection: boolean;
  /** Every rank is a process that can give its transport to a progress thread. */
  readonly haveThreads: boolean;
}

/** What a heap and a transport both do: carry notes and transfers to the ranks that they reach. */
export type Streams = Pick<Link, 'post' | 'send' | 'recv' | 'cancel' | 'check' | 'close'>;

/** The WebAssembly memory itself, on which core runs kernels of its own. Its blocks never overflow to other memory. */
export interface WasmHeap extends Omit<HostMemory, 'fold'> {
  readonly memory: WebAssembly.Memory;
  /** A block that lasts as long as the heap. It lies with Tutti's own structures, so it does not split the user's room. */
  keep(bytes: number): Uint8Array;
}

/** Host memory whose folds can stop half-way and go on elsewhere, without rounding a narrow float. */
export interface CarryingMemory extends HostMemory {
  readonly heap: WasmHeap;
  /** Folds `sources` onto the f32 total in `from`, if any. `to` gets that total, or if `isLast` the rounded result. */
  carry(
    spec: FoldSpec,
    from: Uint8Array | undefined,
    sources: readonly Uint8Array[],
    to: Uint8Array,
    isLast: boolean,
  ): void;
}

/** A heap that some ranks share. Its engines serve only communicators whose ranks are all on it. */
export interface SharedHeap extends Streams {
  readonly memory: CarryingMemory;
  readonly engines: HeapEngines;
  /** Its `block` also ends once a transport's descriptor is readable. */
  readonly progress: Progress & { block(ms: number, descriptor?: number): void };
  readonly canBlock: boolean;
  /** Present among processes. */
  readonly ties: HeapTies | undefined;
  readonly hasProgressThread: boolean;
}

/** WebAssembly memory and its kernels. */
export interface HeapPart {
  /** Absent where the runtime has no progress threads. */
  readonly startThread: StartThread | undefined;
  /** Makes a heap for this rank alone, or with `isShared` for it and its progress thread. Each of the host's ranks makes one. */
  own(self: Member, isShared: boolean, ranksOnHost: number): Promise<CarryingMemory>;
  amongThreads(group: Group, topology: Topology, events: LinkEvents): Promise<SharedHeap>;
  /**
   * Every rank of the world must call it. A string, whether given as `sharing` or returned, says why this host's ranks
   * share no heap.
   */
  amongProcesses(
    group: Group,
    topology: Topology,
    sharing: SharingPart | string,
    events: LinkEvents,
  ): Promise<SharedHeap | string>;
}

/** The system's means for the processes of a host to share memory, wake each other, and see each other end. */
export interface SharingPart {
  /** Throws where this machine or runtime cannot share memory among processes. */
  open(): HostShare;
}

/** One process's connections to the others that share its heap. Its peers are known by their local ranks. */
export interface HostShare {
  /** On the first process: puts new shared pages under `buffer`. */
  create(buffer: ArrayBufferLike): void;
  /** What the others need to reach this process, as JSON. */
  address(): unknown;
  /**
   * Connects to the other processes. On all but the first process, it also puts the first one's pages under `buffer`.
   */
  join(addresses: readonly unknown[], localRank: number, buffer: ArrayBufferLike): void;
  /**
   * Called once all have joined, after which nobody else can. `writingAt` is the address of the word in which this
   * thread records the fence that it is inside. `onEnd` is called from the event loop or `block` when a process ends.
   */
  seal(writingAt: number, onEnd: () => void): void;
  wake(localRank: number): void;
  /** The descriptor that `wake` writes a byte to. */
  doorbellOf(localRank: number): number;
  /** Sleeps until woken, a peer ends or the descriptor is readable. */
  block(ms: number, descriptor?: number): void;
  /** Calls back from the event loop once woken, without keeping the process alive. */
  wait(woken: () => void): void;
  /** Asks the system who has ended or closed, for `hasEnded`. */
  refresh(): void;
  hasEnded(localRank: number): boolean;
  forProgressThread(): ProgressShareSource;
  /** Whether a rank's own thread, or else its progress thread, is neither running nor ready to run. */
  isPaused(localRank: number, progressThread?: ThreadIds): boolean;
  /**
   * Tells a rank to give up the memory that its fence lists, and returns whether it could be told. If it is seen paused
   * after that, it writes that memory no more.
   */
  fence(localRank: number, progressThread?: ThreadIds): boolean;
  /** This thread has left the fence at that address, and takes back whatever it had to give up. */
  unfence(fence: number): void;
  close(): void;
}

/** A thread's id, and the one that /proc knows it by, which differs in a pid namespace. */
export interface ThreadIds {
  readonly tid: number;
  readonly tidInProc: number;
}

/**
 * The URL of a module that exports `mapAgain` and, as `open`, an `OpenProgressShare`. `data` is the plain data to pass
 * to `open`.
 */
export interface ProgressShareSource {
  readonly module: string;
  readonly data: unknown;
}

/** Lays a heap's pages under `second` too. */
export type MapAgain = (heap: ArrayBufferLike, second: ArrayBufferLike) => void;

/** What a transport's progress thread needs of a heap that its rank shares with other processes. */
export interface HeapTies {
  /** A byte written to this descriptor ends the rank's `block`. */
  readonly doorbell: number;
  /** The URL of the module that has `mapAgain`. Absent where a limit on memory would count a second mapping. */
  readonly module: string | undefined;
}

/** Runs on a progress thread, and lays the heap's pages under `second`, which is that thread's own memory. */
export type OpenProgressShare = (
  data: unknown,
  heap: ArrayBufferLike,
  second: ArrayBufferLike,
  writingAt: number,
) => Pick<HostShare, 'wake' | 'unfence' | 'close'> & { readonly ids: ThreadIds };

/**
 * An open connection to the ranks that share no heap with this one. It runs on the rank's thread or on its progress
 * thread.
 */
export interface Transport extends Streams {
  readonly details: Readonly<Record<string, string>>;
  /**
   * Present if the transport can be polled. It can do without the event loop only if it has `block`, which sleeps by
   * calling `sleep` if that is given.
   */
  readonly progress?: Pick<Progress, 'poll' | 'wait' | 'giveWay'> & {
    block?(ms: number, sleep?: (ms: number, descriptor?: number) => void): void;
  };
  /** Whether the transport has work just now that `poll` does not do. */
  needsEventLoop?(): boolean;
  /**
   * Says that `localPeers` share the heap, so long data in it can be lent to them. Their data is read through the
   * mapping `second`, if that is given.
   */
  shareHeap?(heap: WasmHeap, localPeers: readonly number[], second: ArrayBufferLike | undefined): void;
  /** Connects to a rank, so that its end is reported. */
  watch?(rank: number): void;
}

/** A job's network, of which another thread can have a copy. */
export interface SharedNetwork extends Network {
  /** Returns what that thread needs, as plain data. `onClose` is called when this one is closed or given up. */
  share(onClose: () => void): unknown;
}

/** Starts a progress thread that has `memory` too. */
export type StartThread = (
  memory: CarryingMemory,
  data: { readonly port: MessagePort; readonly group: Member },
  crashed: (cause: unknown) => void,
) => void;

/** TCP, message ports or UCX. */
export interface TransportPart {
  /** The transport's name, if it neither authenticates nor encrypts. It is then opened only with the user's consent. */
  readonly unprotected?: string;
  /** Says why the user's settings for the transport rule out a shared heap, if they do. */
  forbidsHeap?(group: Group): string | undefined;
  /** What `comm.selection.details` shows where the heap reaches every rank, so that the transport is not opened. */
  unusedDetails?(): Readonly<Record<string, string>>;
  /** The URL of a module that exports this part as `transport`, for a progress thread. TCP needs none. */
  readonly module?: string;
  /** Runs `open` with the process's environment as the transport needs it, which only the main thread can arrange. */
  prepared?<T>(open: () => Promise<T>): Promise<T>;
  /** Opens the transport. Every rank must call it. */
  open(group: Group, topology: Topology, events: LinkEvents): Promise<Transport>;
}

/** A device beside a link. It gives the user's arrays their memory, which it may pin. */
export interface OpenDevice extends Pick<HostMemory, 'alloc' | 'free'> {
  readonly deviceLink: DeviceLink;
  readonly details: Readonly<Record<string, string>>;
  /** The library that it has left unused between hosts, because some rank `needsProtection`. */
  readonly unused: string | undefined;
  /** Checks for work that has ended, and returns whether it found any. */
  poll(): boolean;
  /** How long a blocked thread may sleep, since the end of the device's work wakes nobody. */
  longestSleepMs(): number;
  close(drainMs: number): Promise<void>;
}

/** The parts that a backend brings. Core looks for the others among the installed packages. */
export interface Parts {
  readonly heap?: HeapPart;
  readonly sharing?: SharingPart;
  readonly transport?: TransportPart;
  /** `host` is the rest of the link. */
  readonly device?: (group: Group, host: Link) => Promise<OpenDevice>;
  /** The URL of a file that can import the packages which the backend depends on. */
  readonly beside?: string;
}

/** One of Tutti's own backends, whose parts another may take. */
export interface BackendOfParts extends Backend {
  readonly parts: Parts;
}
