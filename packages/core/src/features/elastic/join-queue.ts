/** The newcomers that wait at one member's door. */
import { platform } from '#platform';
import { toRecord, TuttiError } from '../../errors.js';
import { MAX_RANKS } from '../../limits.js';
import { PROTOCOL_VERSION } from '../../membership/select-backend.js';
import type { JobName } from './identity.js';
import type { MembersLine, Seat } from './protocol.js';
import type { Origin } from './origin.js';
import type { Site } from './endpoint.js';
import { within } from '../../membership/timing.js';

/** A newcomer that takes longer to answer the roll call is sent away. If it was only busy, it knocks again. */
const ROLL_CALL_MS = 2000;

/** For how long a newcomer counts as on its way in: between two steps of its handshake, and while it loads the backend. */
const STIR_MS = 50;
const GREETING_MS = 2000;

export interface Guest {
  readonly line: MembersLine;
  readonly seat: Seat;
}

export class Lobby {
  /** In the order of their coming. A guest of a running `grow` is not among them. */
  private readonly lines = new Set<MembersLine>();
  private readonly open = new Set<MembersLine>();
  private readonly origins = new WeakMap<MembersLine, Origin | undefined>();

  private greeting = 0;

  constructor(
    private readonly site: Site,
    private readonly name: JobName,
    private readonly backend: string,
  ) {}

  get waiting(): number {
    return this.lines.size;
  }

  /** Whether somebody is on the way in. */
  get isStirring(): boolean {
    return this.greeting > 0 || platform.now() < this.site.stirredAt + STIR_MS;
  }

  async greet(line: MembersLine): Promise<void> {
    this.greeting++;
    await within(GREETING_MS, this.hear(line));
    this.greeting--;
  }

  private async hear(line: MembersLine): Promise<void> {
    this.open.add(line);
    void line.ended.then(() => (this.lines.delete(line), this.open.delete(line)));
    const knock = await line.receive();
    if (knock?.type !== 'knock') return line.close();
    const refusal =
      knock.version !== PROTOCOL_VERSION
        ? `the job speaks version ${PROTOCOL_VERSION} of the protocol, and this newcomer version ${knock.version}. Install the same release of Tutti for both.`
        : this.open.size > MAX_RANKS && `${MAX_RANKS} newcomers are already waiting for this job.`;
    if (refusal !== false) return this.refuse(line, refusal);
    line.send({ type: 'job', name: this.name, backend: this.backend, job: this.site.job });
    const ready = await line.receive();
    if (ready?.type !== 'ready') return line.close();
    this.origins.set(line, ready.origin);
    this.putBack(line);
  }

  list(): { line: MembersLine; origin: Origin | undefined }[] {
    return [...this.lines].map((line) => ({ line, origin: this.origins.get(line) }));
  }

  refuse(line: MembersLine, why: string): void {
    line.send({ type: 'refused', error: toRecord(new TuttiError('ERR_RENDEZVOUS', why)) });
    line.close();
  }

  putBack(line: MembersLine): void {
    if (line.isOpen) this.lines.add(line);
  }

  /** Takes out every newcomer that answers. */
  async callRoll(): Promise<Guest[]> {
    const lines = [...this.lines];
    this.lines.clear();
    const seats = await Promise.all(lines.map((line) => within(ROLL_CALL_MS, seatOf(line))));
    return lines.flatMap((line, i) => (seats[i] === undefined ? (line.close(), []) : [{ line, seat: seats[i] }]));
  }

  close(): void {
    for (const line of this.open) line.close();
  }
}

/** Passes over what the newcomer still had to say of an earlier attempt. */
async function seatOf(line: MembersLine): Promise<Seat | undefined> {
  line.send({ type: 'call' });
  for (let message; (message = await line.receive()) !== undefined;) if (message.type === 'here') return message.seat;
  return undefined;
}
