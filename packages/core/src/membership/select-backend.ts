/** Picks the best backend that every rank can run, and records why the others were passed over. */
import { platform } from '#platform';
import type { Group } from '../backend/group.js';
import type { Backend } from '../backend/link.js';
import type { Selection } from '../backend/selection.js';
import { TuttiError, type ErrorCode } from '../errors.js';
import { attempt, type Exchange, type Failures, type Outcome } from '../transport/attempt.js';
import { UNTRUSTED, warnOfUntrusted } from '../transport/trust.js';
import { groupRanks, messageOf, nameRanks, oddRanks, tabulate } from '../wording.js';
import { BACKEND_NAMES, type Settings } from './settings.js';

/** Raise this with any change to what ranks say to each other. */
export const PROTOCOL_VERSION = 8;

function checkSame(texts: readonly string[], code: ErrorCode, problem: string, advice: string): void {
  const groups = groupRanks(texts.entries());
  if (groups.length > 1)
    throw new TuttiError(code, `${problem}\n${tabulate(groups)}\n${advice}`, { ranks: oddRanks(groups) });
}

/** A built-in backend's name, or a backend that the user has given. */
type Candidate = string | Backend;

export const nameOf = (candidate: Candidate): string => (typeof candidate === 'string' ? candidate : candidate.name);

/** The first exchange of a start. It checks that the ranks ask for the same, and resolves to the backends to try, best first. */
export async function agreeOnCandidates(group: Group, { backends, network }: Settings): Promise<readonly Candidate[]> {
  const all = await group.exchange({
    version: PROTOCOL_VERSION,
    network,
    backends: backends === 'auto' ? backends : backends.map(nameOf).join(', '),
  });
  checkSame(
    all.map(({ version }) => `version ${version}`),
    'ERR_RENDEZVOUS',
    'the ranks speak different protocols.',
    'Install the same release of Tutti for every rank.',
  );
  checkSame(
    all.map((one) => one.backends),
    'ERR_NO_BACKEND',
    'the ranks ask for different backends.',
    'Give every rank the same `backend` or TUTTI_BACKEND.',
  );
  checkSame(
    all.map((one) => one.network),
    'ERR_RENDEZVOUS',
    'the ranks differ in whether they trust the network.',
    'Give every rank the same `network` or TUTTI_NETWORK.',
  );
  if (backends !== 'auto') return backends;
  // Among threads the shared heap beats UCX.
  return group.placement === 'processes' ? BACKEND_NAMES : ['cuda', 'wasm-cpu', 'ucx'];
}

/** Loads a backend, and throws the reason if it cannot run on this rank. */
async function probe(candidate: Candidate, group: Group, exchange: Exchange): Promise<Backend> {
  const backend = typeof candidate === 'string' ? await platform.importBackend(candidate) : candidate;
  if (candidate === 'ucx' && group.needsProtection && group.network?.spansHosts) {
    warnOfUntrusted(group, 'UCX');
    throw new Error(UNTRUSTED);
  }
  const { refused } = await backend.probe(group);
  if (refused !== undefined) throw new Error(refused);
  await exchange(0);
  return backend;
}

/**
 * Calls `open` with each candidate that no rank refuses, until one opens. Each is loaded only in its turn, so a native
 * library loads only if it might be used.
 */
export async function selectBackend<Result>(
  group: Group,
  candidates: readonly Candidate[],
  open: (backend: Backend, selection: Selection, isLast: boolean) => Promise<Outcome<Result>>,
): Promise<Result> {
  const reasons: Record<string, string> = {};
  const refusing = new Set<number>();
  const passOver = (name: string, failures: Failures): void => {
    for (const [rank] of failures) refusing.add(rank);
    reasons[name] = groupRanks(failures)
      .map(([why, ranks]) => (ranks.length === group.size ? why : `on ${nameRanks(ranks)}: ${why}`))
      .join('; ');
  };
  let unopened: string | undefined;
  for (const [i, candidate] of candidates.entries()) {
    const chosen = nameOf(candidate);
    const probed = await attempt<Backend, string>(
      (own) => group.exchange(own),
      (exchange) => probe(candidate, group, exchange),
      messageOf,
    );
    if ('failures' in probed) {
      passOver(chosen, probed.failures);
      continue;
    }
    const later = candidates.slice(i + 1);
    const passedOver = { ...reasons };
    for (const other of later) passedOver[nameOf(other)] = `${chosen} comes before it`;
    // A backend that was installed and passed its probe gets a warning, as its user expects it to be in use.
    if (unopened !== undefined && group.rank === 0)
      platform.warn(`${unopened} could not start, so ${chosen} is tried: ${passedOver[unopened]}`);
    const selection = Object.freeze({ chosen, passedOver: Object.freeze(passedOver), details: {} });
    const opened = await open(probed.result, selection, later.length === 0);
    if ('result' in opened) return opened.result;
    passOver(chosen, opened.failures);
    unopened = chosen;
  }
  const causes = Object.entries(reasons).map(([name, why]) => `\n  ${name}: ${why}`);
  throw new TuttiError('ERR_NO_BACKEND', `no backend can run on every rank.${causes.join('')}`, {
    ranks: [...refusing].sort((a, b) => a - b),
  });
}
