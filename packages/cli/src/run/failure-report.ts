/** What the command says of ranks that fail. An error that several of them share is printed once. */
import { inspect } from 'node:util';
import { isUsersFrame, type Exit } from '@tutti/core/launcher';

const UNSETTLED_AWAIT = 13;
const FIRST_FRAME = /\n\s+at /;

export class FailureReport {
  /** By an error's text up to its stack, the first rank to show it and the stacks that have been printed. */
  private readonly shown = new Map<string, { readonly rank: number; readonly stacks: Set<string> }>();

  /** `error` is what to print of the rank's error, and `ending` finishes a sentence that starts with its name. */
  add(rank: number, { code, signal, error, uncaught, hostFailure }: Exit): { error?: string; ending: string } {
    if (hostFailure !== undefined) return { ending: hostFailure };
    const text = uncaught ?? (error === undefined ? undefined : inspect(error));
    if (signal) return { error: text, ending: `was killed by ${signal}` };
    if (text === undefined) {
      const hint = code === UNSETTLED_AWAIT ? ', which Node gives when a top-level await can never settle' : '';
      return { ending: `exited with code ${code}${hint}` };
    }
    const [message] = text.split(FIRST_FRAME, 1);
    const stack = text
      .slice(message.length)
      .split(/(?: \{)?\n/)
      .filter(isUsersFrame)
      .join('\n');
    const first = this.shown.get(message);
    if (first === undefined) {
      this.shown.set(message, { rank, stacks: new Set([stack]) });
      return { error: text, ending: 'failed with the error above' };
    }
    // After a mismatch the ranks are often at different lines, so a stack that is new is printed even for a known
    // error.
    const isNew = !first.stacks.has(stack);
    first.stacks.add(stack);
    return { ending: `failed with the same error as rank ${first.rank}${isNew && stack !== '' ? `\n${stack}` : ''}` };
  }
}
