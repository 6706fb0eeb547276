/** The open windows of one communicator, by the numbers that their notes carry. */
import type { NoteRouter } from '../runtime/note-router.js';
import { NoteKind, type Note } from '../runtime/notes.js';

interface Receiver {
  receive(from: number, note: Note): void;
}

export class OpenWindows {
  private readonly byId = new Map<number, Receiver>();
  private lastId = 0;

  constructor(notes: NoteRouter) {
    // A request to a window that has closed with its communicator goes unanswered. The sender hears that this rank left.
    notes.on([NoteKind.WindowRequest, NoteKind.WindowReply], (from, note) =>
      this.byId.get(note.a)?.receive(from, note),
    );
  }

  /** Returns the window's number. Windows are made in the communicator's order, so it is the same on every rank. */
  add(window: Receiver): number {
    this.byId.set(++this.lastId, window);
    return this.lastId;
  }

  delete(id: number): void {
    this.byId.delete(id);
  }
}
