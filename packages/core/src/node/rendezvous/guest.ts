/** A rank's connection to the rendezvous. Rank 0 has one too. */
import type { Address } from '../../backend/network.js';
import { fromRecord, TuttiError } from '../../errors.js';
import { messageOf } from '../../wording.js';
import { Dialled, type Fate } from '../network/dialled.js';
import type { Credentials } from '../network/handshake.js';
import { LetterReader, MAX_HOST_LETTER_BYTES, writeLetter, type HostLetter, type RankLetter } from './letters.js';

export interface Refusal {
  readonly fate: Fate | 'silent';
  readonly why: string;
}

export class Guest {
  /** Rejects when the rendezvous reports an error or goes away. */
  readonly failed: Promise<never>;
  readonly dialled: Dialled;
  private fail!: (error: TuttiError) => void;
  private readonly letters: HostLetter[] = [];
  private onLetter: (() => void) | undefined;

  private constructor(
    address: Address,
    readonly credentials: Credentials,
    rank: number,
    settle: (refusal?: Refusal) => void,
  ) {
    this.failed = new Promise((_, reject) => (this.fail = reject));
    this.failed.catch(() => undefined);
    const reader = new LetterReader<HostLetter>(MAX_HOST_LETTER_BYTES);
    const lose = (why: string): void =>
      this.fail(
        new TuttiError(
          'ERR_RENDEZVOUS',
          `rank 0, which hosts the rendezvous, went away while the ranks were joining: ${why}.`,
          { ranks: [0] },
        ),
      );
    const feed = (bytes: Uint8Array): void => {
      try {
        for (const letter of reader.feed(bytes)) {
          if ('error' in letter) this.fail(fromRecord(letter.error));
          else this.letters.push(letter);
        }
        if (this.letters.length > 0) this.onLetter?.();
      } catch (thrown) {
        lose(messageOf(thrown));
      }
    };
    const sink = { destination: () => undefined, filled: () => undefined, feed };
    this.dialled = new Dialled(address, credentials, rank, sink, {
      opened: settle,
      ended(fate, why): void {
        settle({ fate, why });
        lose(why);
      },
    });
  }

  /** One attempt, which gives up after `patienceMs`. */
  static knock(address: Address, credentials: Credentials, rank: number, patienceMs: number): Promise<Guest | Refusal> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => {
        guest.dialled.destroy();
        resolve({ fate: 'silent', why: 'no answer' });
      }, patienceMs).unref();
      const guest: Guest = new Guest(address, credentials, rank, (refusal) => {
        clearTimeout(timer);
        resolve(refusal ?? guest);
      });
    });
  }

  send(letter: RankLetter): void {
    this.dialled.socket.write(writeLetter(letter));
  }

  /** A letter that came before the connection ended still counts. */
  async receive(): Promise<HostLetter> {
    if (this.letters.length === 0)
      await Promise.race([new Promise<void>((resolve) => (this.onLetter = resolve)), this.failed]);
    return this.letters.shift()!;
  }

  hangUp(): void {
    this.dialled.socket.destroySoon();
  }
}
