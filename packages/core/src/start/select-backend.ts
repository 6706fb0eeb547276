/** Picks the best backend that every rank can run, and records why the others were passed over. */
import { platform } from '#platform';
import type { Group, Member } from '../backend/group.js';
import type { Backend } from '../backend/link.js';
import { TuttiError, type ErrorCode } from '../errors.js';
import { groupRanks, messageOf, nameRanks, oddRanks, tabulate } from '../wording.js';
import { BACKEND_NAMES, type Settings } from './settings.js';

/** Raised with any change to what ranks say to each other. */
const PROTOCOL_VERSION = 2;

/** Which backend a communicator runs on, and why. */
export interface Selection {
  readonly chosen: string;
  /** For each other candidate, why it was not taken. */
  readonly passedOver: Readonly<Record<string, string>>;
  /** What the chosen backend says of itself, such as its library's version and the transports in use. */
  readonly details: Readonly<Record<string, string>>;
}

function checkSame(texts: readonly string[], code: ErrorCode, problem: string, advice: string): void {
  const groups = groupRanks(texts.entries());
  if (groups.length > 1)
    throw new TuttiError(code, `${problem}\n${tabulate(groups)}\n${advice}`, { ranks: oddRanks(groups) });
}

async function load(candidate: string | Backend, self: Member): Promise<{ backend?: Backend; refused?: string }> {
  try {
    const backend = typeof candidate === 'string' ? await platform.importBackend(candidate) : candidate;
    return { backend, refused: (await backend.probe(self)).refused };
  } catch (thrown) {
    return { refused: messageOf(thrown) };
  }
}

/** Candidates are tried one at a time, so that a native library is not loaded unless it might be used. */
export async function selectBackend(
  group: Group,
  wanted: Settings['backends'],
): Promise<{ backend: Backend; selection: Selection }> {
  // Among threads the shared heap beats UCX.
  const automatic = group.placement === 'processes' ? BACKEND_NAMES : ['cuda', 'wasm-cpu', 'ucx'];
  const candidates = wanted === 'auto' ? automatic : wanted;
  const names = candidates.map((candidate) => (typeof candidate === 'string' ? candidate : candidate.name));
  const wishes = await group.exchange({
    version: PROTOCOL_VERSION,
    backends: wanted === 'auto' ? wanted : names.join(', '),
  });
  const versions = wishes.map(({ version }) => `version ${version}`);
  checkSame(
    versions,
    'ERR_RENDEZVOUS',
    'the ranks speak different protocols.',
    'Install the same release of Tutti for every rank.',
  );
  const backends = wishes.map((wish) => wish.backends);
  checkSame(
    backends,
    'ERR_NO_BACKEND',
    'the ranks ask for different backends.',
    'Give every rank the same `backend` or TUTTI_BACKEND.',
  );

  const passedOver: Record<string, string> = {};
  const refusing = new Set<number>();
  for (const [i, candidate] of candidates.entries()) {
    const { backend, refused } = await load(candidate, { ...group, automatic: wanted === 'auto' });
    const verdicts = await group.exchange({ refused });
    const refusals = verdicts.flatMap((verdict, rank) =>
      verdict.refused === undefined ? [] : [[rank, verdict.refused] as const],
    );
    if (refusals.length === 0) {
      for (const later of names.slice(i + 1)) passedOver[later] = `${names[i]} comes before it`;
      return {
        backend: backend!,
        selection: Object.freeze({ chosen: names[i], passedOver: Object.freeze(passedOver), details: {} }),
      };
    }
    for (const [rank] of refusals) refusing.add(rank);
    const reasons = groupRanks(refusals).map(([why, ranks]) =>
      ranks.length === group.size ? why : `on ${nameRanks(ranks)}: ${why}`,
    );
    passedOver[names[i]] = reasons.join('; ');
  }
  const causes = Object.entries(passedOver).map(([name, why]) => `\n  ${name}: ${why}`);
  throw new TuttiError('ERR_NO_BACKEND', `no backend can run on every rank.${causes.join('')}`, {
    ranks: [...refusing].sort((a, b) => a - b),
  });
}
