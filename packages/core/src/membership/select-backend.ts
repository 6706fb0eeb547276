/** Picks the best backend that every rank can run, and records why the others were passed over. */
import { platform } from '#platform';
import type { Group } from '../backend/group.js';
import type { Backend } from '../backend/link.js';
import type { Selection } from '../backend/selection.js';
import { TuttiError, type ErrorCode } from '../errors.js';
import type { Failures } from '../transport/attempt.js';
import { UNTRUSTED, warnOfUntrusted } from '../transport/trust.js';
import { groupRanks, messageOf, nameRanks, oddRanks, tabulate } from '../wording.js';
import { BACKEND_NAMES, type Settings } from './settings.js';

/** Raised with any change to what ranks say to each other. */
export const PROTOCOL_VERSION = 6;

function checkSame(texts: readonly string[], code: ErrorCode, problem: string, advice: string): void {
  const groups = groupRanks(texts.entries());
  if (groups.length > 1)
    throw new TuttiError(code, `${problem}\n${tabulate(groups)}\n${advice}`, { ranks: oddRanks(groups) });
}

async function load(candidate: string | Backend, group: Group): Promise<{ backend?: Backend; refused?: string }> {
  try {
    const backend = typeof candidate === 'string' ? await platform.importBackend(candidate) : candidate;
    if (candidate === 'ucx' && group.needsProtection && group.network?.spansHosts) {
      warnOfUntrusted(group, 'UCX');
      return { refused: UNTRUSTED };
    }
    return { backend, refused: (await backend.probe(group)).refused };
  } catch (thrown) {
    return { refused: messageOf(thrown) };
  }
}

export const nameOf = (candidate: string | Backend): string =>
  typeof candidate === 'string' ? candidate : candidate.name;

/**
 * The backends that are left to try. Each is loaded in its turn, so a native library loads only if it might be used.
 */
export class Candidates {
  private readonly passedOver: Record<string, string> = {};
  private readonly refusing = new Set<number>();
  private readonly unopened: string[] = [];
  private current = '';

  static async agree(group: Group, { backends: wanted, network }: Settings): Promise<Candidates> {
    const wishes = await group.exchange({
      version: PROTOCOL_VERSION,
      network,
      backends: wanted === 'auto' ? wanted : wanted.map(nameOf).join(', '),
    });
    checkSame(
      wishes.map(({ version }) => `version ${version}`),
      'ERR_RENDEZVOUS',
      'the ranks speak different protocols.',
      'Install the same release of Tutti for every rank.',
    );
    checkSame(
      wishes.map(({ backends }) => backends),
      'ERR_NO_BACKEND',
      'the ranks ask for different backends.',
      'Give every rank the same `backend` or TUTTI_BACKEND.',
    );
    checkSame(
      wishes.map((wish) => wish.network),
      'ERR_RENDEZVOUS',
      'the ranks differ in whether they trust the network.',
      'Give every rank the same `network` or TUTTI_NETWORK.',
    );
    // Among threads the shared heap beats UCX.
    const automatic = group.placement === 'processes' ? BACKEND_NAMES : ['cuda', 'wasm-cpu', 'ucx'];
    return new Candidates(group, [...(wanted === 'auto' ? automatic : wanted)]);
  }

  private constructor(
    private readonly group: Group,
    private readonly left: (string | Backend)[],
  ) {}

  /** The next that no rank refuses. */
  async next(): Promise<{ backend: Backend; selection: Selection; isLast: boolean }> {
    const { group, left } = this;
    for (let candidate; (candidate = left.shift()) !== undefined;) {
      const chosen = (this.current = nameOf(candidate));
      const { backend, refused } = await load(candidate, group);
      const verdicts = await group.exchange({ refused });
      const refusals = verdicts.flatMap((verdict, rank) =>
        verdict.refused === undefined ? [] : [[rank, verdict.refused] as const],
      );
      if (refusals.length === 0)
        return { backend: backend!, selection: this.choose(chosen), isLast: left.length === 0 };
      this.passOver(refusals);
    }
    const causes = Object.entries(this.passedOver).map(([name, why]) => `\n  ${name}: ${why}`);
    throw new TuttiError('ERR_NO_BACKEND', `no backend can run on every rank.${causes.join('')}`, {
      ranks: [...this.refusing].sort((a, b) => a - b),
    });
  }

  /** Records that the backend which `next` last gave has failed to open. */
  failed(failures: Failures): void {
    this.passOver(failures);
    this.unopened.push(this.current);
  }

  private passOver(reasons: Failures): void {
    for (const [rank] of reasons) this.refusing.add(rank);
    this.passedOver[this.current] = groupRanks(reasons)
      .map(([why, ranks]) => (ranks.length === this.group.size ? why : `on ${nameRanks(ranks)}: ${why}`))
      .join('; ');
  }

  private choose(chosen: string): Selection {
    const passedOver = { ...this.passedOver };
    for (const later of this.left) passedOver[nameOf(later)] = `${chosen} comes before it`;
    // A backend that was installed and passed its probe gets a warning, as its user expects it to be in use.
    for (const name of this.unopened.splice(0))
      if (this.group.rank === 0) platform.warn(`${name} could not start, so ${chosen} is tried: ${passedOver[name]}`);
    return Object.freeze({ chosen, passedOver: Object.freeze(passedOver), details: {} });
  }
}
