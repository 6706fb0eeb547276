/**
 * A call as a few words, so that ranks compare it within one cache line.
 *
 * | word | holds |
 * | 0 | collective, dtype, op and forced algorithm, a byte each, with flags above the first and the last |
 * | 1, 2 | the count, with the root above its high bits |
 * | 3, 4 | a 64-bit hash of the rest: label, counts, a custom op's name, a composed call's signature |
 * | 5, 6 | this rank's own: its `preMulSum` scalar, or the balance of its allToAll counts |
 */
import {
  COMPARED_WORDS,
  DESCRIPTOR_WORDS,
  MAX_DETAIL_BYTES,
  type Collective,
  type Statement,
} from '../../backend/engine.js';
import { NO_BYTES } from '../../data/arrays.js';
import { DTYPES, TYPES, type ElementType } from '../../data/dtypes.js';
import { Custom } from '../../data/ops/custom-op.js';
import { OP_KINDS, type Reduction } from '../../data/ops/reduction.js';
import { ALGORITHM_NAMES } from '../../schedules/algorithms/index.js';
import { shorten } from '../../wording.js';
import { COLLECTIVE_NAMES, COLLECTIVES, hasRoot } from './collectives.js';
import { differsFromHost, isReproducibleByDefault } from './device-selection.js';
import type { Request } from './plan.js';

export const ANY_ORDER = 1 << 29;
const UNEVEN = 1 << 30;
const MEMORY_BITS = { staged: 1 << 6, own: 1 << 7 };
const LONGEST_PART = 100;
const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];

/** Two multiply-and-shift hashes with different constants. They guard against mistakes, not against an adversary. */
class Hash {
  low = 0x243f6a88;
  high = 0x13198a2e;

  add(word: number): this {
    const low = Math.imul(this.low ^ word, 0x9e3779b1);
    const high = Math.imul(this.high + word, 0x85ebca77) ^ this.low;
    this.low = low ^ (low >>> 15);
    this.high = high ^ (high >>> 13);
    return this;
  }
}

function hashText(text: string): Hash {
  const hash = new Hash();
  for (let i = 0; i < text.length; i++) hash.add(text.charCodeAt(i));
  return hash;
}

/** 53 bits of a text's hash, which ranks compare instead of the text. */
export function hashOf(text: string): number {
  const { low, high } = hashText(text);
  return (high >>> 11) * 2 ** 32 + (low >>> 0);
}

/**
 * Lets ranks check an allToAll's counts without exchanging them. Each adds a hash of (sender, receiver, count) for what
 * it sends, and subtracts one for what it expects. The total over all ranks is zero if all counts match.
 */
function balance(words: Int32Array, rank: number, sent: readonly number[], expected: readonly number[]): void {
  const tally = (sign: number, from: number, to: number, count: number): void => {
    const hash = new Hash()
      .add(from)
      .add(to)
      .add(count)
      .add(count / 2 ** 32)
      .add(0);
    words[COMPARED_WORDS] += sign * hash.low;
    words[COMPARED_WORDS + 1] += sign * hash.high;
  };
  sent.forEach((count, to) => tally(1, rank, to, count));
  expected.forEach((count, from) => tally(-1, from, rank, count));
}

/** The first word, without its flags and its forced algorithm. */
export function codesOf(collective: Collective, type: ElementType, op: Reduction | undefined): number {
  return collective.id | (type.id << 8) | (op === undefined ? 0 : op.id << 16);
}

export function state(request: Request, rank: number): Statement {
  const { collective, type, count, op, root, forced, reproducible, label, counts, recvCounts, signature } = request;
  const descriptor = new Int32Array(DESCRIPTOR_WORDS);
  descriptor[0] =
    codesOf(collective, type, op) |
    (reproducible ? 0 : ANY_ORDER) |
    (differsFromHost(request.memory) ? MEMORY_BITS[request.memory] : 0) |
    ((forced === undefined ? 0 : ALGORITHM_NAMES.indexOf(forced) + 1) << 24) |
    (counts === undefined ? 0 : UNEVEN);
  descriptor[1] = count;
  descriptor[2] = (root << 16) | (count / 2 ** 32);

  const parts: string[] = [];
  if (signature !== undefined) parts.push(signature);
  if (op instanceof Custom) parts.push(`custom op '${op.name}' of width ${op.width}`);
  if (counts !== undefined && recvCounts === undefined) parts.push(`counts [${counts.join(', ')}]`);
  if (label !== undefined) parts.push(`label '${label}'`);
  if (parts.length > 0) {
    const hash = hashText(parts.join('\0'));
    [descriptor[3], descriptor[4]] = [hash.low, hash.high];
  }
  if (counts !== undefined && recvCounts !== undefined) {
    balance(descriptor, rank, counts, recvCounts);
    parts.unshift(`sendCounts [${counts.join(', ')}]`, `recvCounts [${recvCounts.join(', ')}]`);
  }
  if (parts.length === 0) return { descriptor, detail: NO_BYTES };
  const whole = parts.join(', ');
  let shown = parts.map((part) => shorten(part, LONGEST_PART)).join(', ');
  // A shortened text ends with part of the hash, so that calls which differ only in the part cut off still look
  // different.
  if (shown !== whole) shown = `${shorten(shown, MAX_DETAIL_BYTES - 12)} #${(descriptor[3] >>> 0).toString(16)}`;
  return { descriptor, detail: encoder.encode(shown).subarray(0, MAX_DETAIL_BYTES) };
}

/** How many labels' hashes are cached. A program either has a few labels, or makes a new one for each step. */
const KEPT_LABELS = 64;
const labels = new Map<string | undefined, Statement>();
const UNLABELLED = { collective: COLLECTIVES.barrier, type: TYPES.u8, count: 0, root: 0, reproducible: true };

/** The hash and the detail of any call that has this label and nothing else to hash. */
export function stateLabel(label: string | undefined): Statement {
  let statement = labels.get(label);
  if (statement !== undefined) return statement;
  if (labels.size === KEPT_LABELS) labels.clear();
  statement = state({ ...UNLABELLED, label } as Request, 0);
  labels.set(label, statement);
  return statement;
}

/** Rebuilds the statement of a call that took the short path, for a report of a stall. */
export function stateShort(codes: number, count: number, root: number, label: string | undefined): Statement {
  return { descriptor: Int32Array.of(codes, count, root << 16), detail: stateLabel(label).detail };
}

/** A call as the user would recognise it, such as `allReduce(f32 x 1024, sum)`. */
export function describe({ descriptor, detail }: Statement, size: number): string {
  const [codes, low, high] = descriptor;
  const collective = COLLECTIVES[COLLECTIVE_NAMES[codes & 0x3f]];
  const forced = (codes >> 24) & 0x1f;
  const parts: string[] = [];
  if (collective.from !== 'none') {
    const count = ((high & 0xffff) * 2 ** 32 + (low >>> 0)) * (collective.splitsInput ? size : 1);
    parts.push(DTYPES[(codes >> 8) & 0xff] + (codes & UNEVEN ? '' : ` x ${count}`));
  }
  const op = OP_KINDS[(codes >> 16) & 0xff];
  if (collective.reduces && op !== 'custom') parts.push(op);
  if (hasRoot(collective)) parts.push(`root ${high >>> 16}`);
  if (detail.length > 0) parts.push(decoder.decode(detail.slice()));
  if (forced > 0) parts.push(`algorithm '${ALGORITHM_NAMES[forced - 1]}'`);
  let memory: string | undefined;
  if (codes & MEMORY_BITS.own) memory = 'on the GPU';
  else if (codes & MEMORY_BITS.staged) memory = 'on a device';
  if (memory !== undefined) parts.push(memory);
  // `reproducible` is shown only where it differs from the default.
  const reproducible = (codes & ANY_ORDER) === 0;
  const byDefault = isReproducibleByDefault(memory !== undefined, TYPES[DTYPES[(codes >> 8) & 0xff]]);
  if (reproducible !== byDefault) parts.push(`reproducible: ${reproducible}`);
  return collective.name === 'compose' ? parts.join(', ') : `${collective.name}(${parts.join(', ')})`;
}

/** Whether every rank made the same call. */
export function agree(statements: readonly Statement[], balanced: boolean): boolean {
  const first = statements[0].descriptor;
  let low = 0;
  let high = 0;
  for (let rank = 0; rank < statements.length; rank++) {
    const { descriptor } = statements[rank];
    for (let word = 0; word < COMPARED_WORDS; word++) if (descriptor[word] !== first[word]) return false;
    low = (low + descriptor[COMPARED_WORDS]) | 0;
    high = (high + descriptor[COMPARED_WORDS + 1]) | 0;
  }
  return !balanced || (low === 0 && high === 0);
}
