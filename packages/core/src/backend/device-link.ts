/** The part of a link that holds and moves device memory. */
import type { Device } from '../data/device.js';
import type { DType } from '../data/dtypes.js';
import type { Pending } from '../data/work.js';
import type { KernelOp } from '../data/ops/reduction.js';
import type { CollectiveName } from './engine.js';
import type { Departure, Route } from './link.js';
import type { Schedule } from './steps.js';

export type { Pending } from '../data/work.js';
export type { FoldStep, Operand, Schedule, Span, Step } from './steps.js';

/** A run of elements within one allocation of a `BaseDevice`. */
export interface Extent<Memory = unknown> {
  /** The allocation, as the driver's `alloc` returned it. */
  readonly memory: Memory;
  /** The type of the elements. */
  readonly dtype: DType;
  /** Where the run starts in the allocation, in elements. */
  readonly offset: number;
  /** How many elements it has. */
  readonly length: number;
}

/** A backend's own device, and how its memory moves. */
export interface DeviceLink {
  /** `comm.device`. It is a `BaseDevice`, and its work is finished by polling where the link has `progress`. */
  readonly device: Required<Device>;
  /**
   * Says why buffers of another device cannot be used with this link, or returns undefined to have them staged through
   * the host.
   */
  refuses(device: Device): string | undefined;
  /**
   * What moves device memory among these world ranks, all of which must give the same answer. With no fabric, `device` is
   * staged through the host as any other is.
   */
  fabricAmong?(members: readonly number[]): Fabric | undefined;
  /** Returns a token for the work that the device has been given so far. It comes back as a call's `after`. */
  checkpoint?(): unknown;
  /** Copies within the device, in its order. A device whose fabric `carriesMessages` must have it. */
  copy?(pairs: readonly (readonly [from: Extent, to: Extent])[]): Pending;
  /** Called once. `post` sends a JSON value to a world rank's listener, in order, whatever becomes of any communicator. */
  connect?(post: (to: number, message: unknown) => void): DeviceListener;
}

/** What a device hears of its peers. Ranks are world ranks. */
export interface DeviceListener {
  /** Delivers a message that a peer's device has posted. */
  message(from: number, message: unknown): void;
  /** Reports that a rank has gone. */
  gone(rank: number, departure: Departure): void;
  /** The link closes once this resolves, which it does within `drainMs`. It must not reject. */
  close(drainMs: number): Promise<void>;
}

/** Moves data from device to device. */
export interface Fabric {
  /** The vendor's library, as `explain` names it. */
  readonly library: string;
  /** Whether the library has this call. Every rank must give the same answer. */
  has(collective: CollectiveName, dtype: DType, op: KernelOp | undefined): boolean;
  /** The library has every call, with counts too, and folds in rank order. It gets no schedule and no `scalar`. */
  readonly isComplete?: boolean;
  /** Whether its channels take a call's `parts`. */
  readonly packs?: boolean;
  /** Long messages go as broadcasts on a channel of their two ranks, which must take any number of calls at once. */
  readonly carriesMessages?: boolean;
  /** Called for each communicator at its first call on the device. With `pair`, the channel is for that pair's messages. */
  open(route: Route, pair?: string): Channel;
}

/** One communicator's part of a fabric. It gets a call once the one before has settled, or is `launched`. */
export interface Channel {
  /** The ranks have agreed on the call. It settles, either way, only once the device has stopped working on it. */
  run(call: DeviceCall): Pending;
  /** Makes its calls settle soon. None follows. */
  abort(): void;
  /** Closes the channel. It must not reject. */
  close(): Promise<void>;
}

/** One agreed collective on device memory. */
export interface DeviceCall {
  /** Which collective it is. */
  readonly collective: CollectiveName;
  /** The type of the elements. */
  readonly dtype: DType;
  /** How the elements are combined, if the collective reduces. */
  readonly op: KernelOp | undefined;
  /** The root's rank in the communicator, if the collective has one. */
  readonly root: number;
  /** The number of elements in a block. */
  readonly count: number;
  /** This rank's input, unless it gives nothing. */
  readonly input: Extent | undefined;
  /** This rank's output, unless it gets nothing. It overlaps the input only where both are the same block. */
  readonly output: Extent | undefined;
  /** In place of both `input` and `output`: the buffers that an `allReduce` in place takes as one, end to end. */
  readonly parts?: readonly Extent[];
  /** The blocks' lengths where they differ. For `allToAll`, those that this rank sends. */
  readonly counts?: readonly number[];
  /** The checkpoint that the call follows. Without one, it follows all that the device has been given by now. */
  readonly after?: unknown;
  /**
   * For a library that needs one order among the calls of all communicators. `isOnly` says that this rank has no other
   * open. It gets another only by a `split` or `dup` of this one, which `splits` counts alike on every rank.
   */
  readonly siblings?: { readonly isOnly: boolean; readonly splits: number };
  /** The channel may call this to get the next call before this one has settled. */
  readonly launched?: () => void;
  /** For `preMulSum`: 8 bytes for each rank, as a fold takes them, and last those of a partial result. */
  readonly scales: Uint8Array | undefined;
  /** This rank's scalar where it is on the device and the library runs the call. It is then not in `scales`. */
  readonly scalar: Extent | undefined;
  /**
   * The schedules to run instead of the library's call. The spans of segment s, except those in scratch, are offset by
   * `s * window` elements.
   */
  readonly segments: { readonly length: number; readonly window: number; schedule(s: number): Schedule } | undefined;
}
