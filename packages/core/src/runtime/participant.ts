/** What agreements, schedules and long messages need of a communicator. A rank and its progress thread each have one. */
import type { Done, HostMemory, Link, Route } from '../backend/link.js';
import type { TuttiError } from '../errors.js';
import type { Hosts } from '../schedules/hosts.js';
import type { Note, NoteKind } from './notes.js';

/** One rank's part in one communicator. Ranks are the communicator's own. */
export interface Participant {
  readonly rank: number;
  readonly size: number;
  readonly route: Route;
  readonly hosts: Hosts | undefined;
  readonly streams: Pick<Link, 'post' | 'send' | 'recv'>;
  readonly memory: HostMemory;
  readonly notes: {
    on(kinds: readonly NoteKind[], listener: (from: number, note: Note) => void): void;
    post(to: number, kind: NoteKind, a: number, b: number, c: number, body: Uint8Array, done?: Done): void;
  };
  readonly error: TuttiError | undefined;
  bytesSent: number;
  bytesReceived: number;
  /** Called when something has arrived or left that a collective may be waiting for. */
  advance(): unknown;
  fail(error: TuttiError): void;
  /** Fails with something that this rank threw in the middle of `what`. */
  failFrom(what: string, cause: unknown): void;
}
