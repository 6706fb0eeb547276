/** A communicator's open windows, or its open services, by the numbers that their notes carry. */
import type { NoteRouter } from './note-router.js';
import type { Note, NoteKind } from './notes.js';

interface Receiver {
  receive(from: number, note: Note): void;
}

export class Registry {
  private readonly byId = new Map<number, Receiver>();
  private lastId = 0;

  constructor(notes: NoteRouter, kinds: readonly NoteKind[]) {
    // A request to a window or service that has closed with its communicator goes unanswered. The sender hears that
    // this rank left.
    notes.on(kinds, (from, note) => this.byId.get(note.a)?.receive(from, note));
  }

  /**
   * Adds a window or service, and returns its number. Ranks make them in the communicator's order, so the number is the
   * same on every rank.
   */
  add(receiver: Receiver): number {
    this.byId.set(++this.lastId, receiver);
    return this.lastId;
  }

  delete(id: number): void {
    this.byId.delete(id);
  }
}
