/** Sends one communicator's notes, and hands each note that arrives to the parts that have asked for its kind. */
import type { Done } from '../backend/link.js';
import { invalid } from '../errors.js';
import type { Context } from './context.js';
import { NoteKind, readControl, writeControl, writeHead, type Control, type Note } from './notes.js';

type Listener<T> = (from: number, what: T) => void;

export class NoteRouter {
  /** The listener for each `NoteKind`. */
  private readonly listeners: (Listener<Note> | undefined)[] = [];
  private readonly controlListeners = new Map<Control['type'], Listener<Control>[]>();

  constructor(private readonly context: Context) {}

  /** Sets the listener for notes that carry data. It is no longer called once the communicator has failed. */
  on(kinds: readonly NoteKind[], listener: Listener<Note>): void {
    for (const kind of kinds) this.listeners[kind] = listener;
  }

  /** Adds a listener for a type of control note. These arrive after a failure too, as `shrink` needs them. */
  onControl<T extends Control['type']>(type: T, listener: Listener<Control & { type: T }>): void {
    this.controlListeners.set(type, [...(this.controlListeners.get(type) ?? []), listener as Listener<Control>]);
  }

  post(to: number, kind: NoteKind, a: number, b: number, c: number, body: Uint8Array, done?: Done): void {
    const { streams, route, id } = this.context;
    streams.post(route.members[to], route.contexts[to], writeHead(kind, id, a, b, c), body, done);
  }

  /** Sends a control note to each of `ranks` but this one. */
  tell(ranks: Iterable<number>, control: Control): void {
    const body = writeControl(control);
    for (const to of ranks) if (to !== this.context.rank) this.post(to, NoteKind.Control, 0, 0, 0, body);
  }

  tellAll(control: Control): void {
    this.tell(this.context.route.members.keys(), control);
  }

  receive(worldRank: number, note: Note): void {
    const { context } = this;
    const from = context.peers.heardFrom(worldRank);
    if (from === undefined) return;
    try {
      if (note.kind === NoteKind.Control) return this.receiveControl(from, readControl(note));
      if (context.failure !== undefined) return;
      const listener = this.listeners[note.kind];
      if (listener === undefined) throw invalid(`nothing here expects a note of kind ${note.kind}.`);
      listener(from, note);
    } catch (thrown) {
      context.failFrom(`a message from rank ${from}`, thrown);
    }
  }

  private receiveControl(from: number, control: Control): void {
    // On a shared heap, messages travel apart from notes. Those that the peer sent before this note are taken in first.
    this.context.mailbox.rings?.catchUp(from);
    for (const listener of this.controlListeners.get(control.type) ?? []) listener(from, control);
  }
}
