/** The errors that tell every rank what went wrong on some. */
import { TuttiError } from '@tutti/core';

const listOf = (ranks: readonly number[]): string => `rank${ranks.length > 1 ? 's' : ''} ${ranks.join(', ')}`;

/** A line for each text, with the ranks that gave it. */
export function linesOf(texts: readonly (string | undefined)[]): string {
  const groups = new Map<string, number[]>();
  texts.forEach((text, rank) => text !== undefined && groups.set(text, [...(groups.get(text) ?? []), rank]));
  return [...groups].map(([text, ranks]) => `\n  ${listOf(ranks)}: ${text}`).join('');
}

/** An error as it travels to the other ranks. */
export const textOf = (error: unknown): string =>
  error instanceof Error ? `${error.name}: ${error.message}` : String(error);

/** Throws `ERR_REMOTE` if any rank has reported a failure. */
export function checkPeers(where: string, failures: readonly (string | undefined)[]): void {
  const ranks = failures.flatMap((failure, rank) => (failure === undefined ? [] : [rank]));
  if (ranks.length === 0) return;
  throw new TuttiError('ERR_REMOTE', `${where} failed on ${listOf(ranks)}.${linesOf(failures)}`, { ranks });
}
