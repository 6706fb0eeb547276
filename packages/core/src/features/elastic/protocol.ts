/** A line: the connection between a newcomer and the member at whose door it waits, and what they say on it. */
import type { ErrorRecord } from '../../errors.js';
import type { JobName } from './identity.js';
import type { Origin } from './origin.js';
import type { Card } from './endpoint.js';

/** What the ranks of a larger world need in order to open its link. */
export interface Invitation {
  /** Makes this link's keys and channels differ from every other's. */
  readonly run: string;
  readonly founders: number;
  readonly seats: readonly Seat[];
}

export interface Seat {
  readonly card: Card;
  /** A newcomer has those that its launcher gave it, if any. */
  readonly localRank: number | undefined;
  readonly rank?: number;
  readonly origin?: Origin;
}

/** `knock` and `refused` keep their shapes in every version of the protocol. */
export type ToMember =
  | { readonly type: 'knock'; readonly version: number }
  /** The newcomer has loaded the backend. */
  | { readonly type: 'ready'; readonly origin?: Origin }
  | { readonly type: 'here'; readonly seat: Seat }
  | { readonly type: 'value'; readonly value: unknown }
  | { readonly type: 'failed'; readonly error: ErrorRecord };

export type ToNewcomer =
  | { readonly type: 'refused'; readonly error: ErrorRecord }
  | { readonly type: 'job'; readonly name: JobName; readonly backend: string; readonly job: unknown }
  /** Asks whether the newcomer is still there. */
  | { readonly type: 'call' }
  | { readonly type: 'invite'; readonly rank: number; readonly invitation: Invitation }
  | { readonly type: 'values'; readonly values: unknown[] }
  /** The link did not open, and the newcomer waits on. It has an `error` unless another rank was plainly at fault. */
  | { readonly type: 'again'; readonly error?: ErrorRecord }
  | { readonly type: 'admitted' };

export class Line<In, Out> {
  isOpen = true;
  /** Resolves once the line has ended. Messages that came before then can still be received. */
  readonly ended: Promise<undefined>;
  private readonly messages: In[] = [];
  private wake: (() => void) | undefined;
  private markEnded!: (nothing: undefined) => void;

  constructor(private readonly wire: { send(message: Out): void; close(): void }) {
    this.ended = new Promise((resolve) => (this.markEnded = resolve));
  }

  /** For the wire. */
  deliver(message: In): void {
    this.messages.push(message);
    this.wake?.();
  }

  send(message: Out): void {
    if (this.isOpen) this.wire.send(message);
  }

  /** Resolves to the next message, or to nothing once the line has ended. Only the latest call gets one. */
  receive(): Promise<In | undefined> {
    return new Promise((resolve) => {
      this.wake = (): void => {
        this.wake = undefined;
        resolve(this.messages.shift());
      };
      if (this.messages.length > 0 || !this.isOpen) this.wake();
    });
  }

  close(): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.wire.close();
    this.markEnded(undefined);
    this.wake?.();
  }
}

export type MembersLine = Line<ToMember, ToNewcomer>;
export type NewcomersLine = Line<ToNewcomer, ToMember>;
