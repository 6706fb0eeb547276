/** Control messages between the ranks' fabrics, sorted by topic. Core carries them as notes. Ranks are world ranks. */
import type { Route } from '@tutti/core/backend';

type Listener<T> = (from: number, message: T) => void;

/** Gives a channel a name that is the same on all its ranks. */
export const keyOf = ({ members, contexts }: Route, pair = ''): string => `${members[0]} ${contexts[0]} ${pair}`;

export class Messenger {
  /** Absent before the link has opened and once it closes. */
  transmit: ((to: number, message: unknown) => void) | undefined;
  private readonly listeners = new Map<string, Listener<never>>();
  /** The messages that have arrived for topics that have no listener yet. */
  private readonly early = new Map<string, [number, unknown][]>();

  post<T>(to: number, topic: string, message: T): void {
    this.transmit?.(to, [topic, message]);
  }

  listen<T>(topic: string, listener: Listener<T>): void {
    const early = this.early.get(topic) ?? [];
    this.early.delete(topic);
    this.listeners.set(topic, listener);
    for (const [from, message] of early) listener(from, message as T);
  }

  forget(topic: string): void {
    this.listeners.delete(topic);
    this.early.delete(topic);
  }

  receive(from: number, received: unknown): void {
    const [topic, message] = received as [string, never];
    const listener = this.listeners.get(topic);
    if (listener !== undefined) listener(from, message);
    else this.early.set(topic, [...(this.early.get(topic) ?? []), [from, message]]);
  }
}
