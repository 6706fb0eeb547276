/** The hosts of a job as people write them, and how many ranks each gets. */
import { invalid } from '../../errors.js';
import { MAX_RANKS, MAX_THREAD_RANKS } from '../../limits.js';
import { integer } from '../../values.js';
import { show } from '../../wording.js';

/** One mention of a host, in a list or in a hostfile. */
export interface HostEntry {
  /** A name, an alias of ssh's or an address, without brackets. */
  readonly name: string;
  readonly user?: string;
  /** The port of its ssh server. */
  readonly port?: number;
  /** The most ranks that it takes. */
  readonly slots?: number;
}

/** A host and its share of a job, which is `ranks` consecutive ranks from `firstRank`. */
export interface Host extends Omit<HostEntry, 'slots'> {
  readonly firstRank: number;
  readonly ranks: number;
}

/** How many ranks one host may be given. */
export const SLOTS = /* @__PURE__ */ integer(0, MAX_THREAD_RANKS);

/** Neither a name nor a user may start with a dash, which ssh would take for an option. */
const NAME = /^[\p{L}\d_][\p{L}\d_.+-]*$/u;
const USER = /^[\p{L}\d_][\p{L}\d_.+@\\-]*$/u;
const IPV6 = /^(?=.*::|(.*:){7})[\da-f:.]{2,45}(%[\w.-]+)?$/i;

/** Reads `[user@]name[:slots]`. `where` starts the message of an error. */
export function parseHost(where: string, text: string): HostEntry {
  const refuse = (why: string): Error => invalid(`${where}: ${show(text)} ${why}.`);
  const at = text.lastIndexOf('@');
  const [user, rest] = [at < 0 ? undefined : text.slice(0, at), text.slice(at + 1)];
  const parts = IPV6.test(rest)
    ? [rest, rest]
    : (/^\[(.*)\](?::(.*))?$/s.exec(rest) ?? /^([^:]*)(?::(.*))?$/s.exec(rest));
  const [name, count] = [parts![1], parts!.at(2)];
  if (!NAME.test(name) && !IPV6.test(name))
    throw refuse('is not a host. Write name, name:4, user@name:4 or [2001:db8::1]:4');
  if (user !== undefined && !USER.test(user)) throw refuse('has no valid user before its @');
  const slots = count === undefined ? undefined : SLOTS.read(count);
  if (count !== undefined && slots === undefined)
    throw refuse(`must have its number of ranks after the colon, ${SLOTS.wanted}. A port goes in ssh's own settings`);
  return { name, user, slots };
}

/** Reads hosts that have commas or spaces between them. */
export function parseHostList(where: string, given: unknown): HostEntry[] {
  const texts = [given].flat();
  if (!texts.every((text) => typeof text === 'string'))
    throw invalid(`${where} must be a string such as 'a:4,b:4', or an array of strings, but is ${show(given)}.`);
  const words = texts.flatMap((text) => text.replace(/\s*:\s+|\s+:(?!:)/g, ':').match(/[^\s,]+/g) ?? []);
  return words.map((word) => parseHost(where, word));
}

/** A host that is named again gets more slots, in its first place, so that its ranks are consecutive. */
function merge(entries: readonly HostEntry[]): HostEntry[] {
  const merged = new Map<string, HostEntry>();
  for (const entry of entries) {
    const key = `${entry.user}@${entry.name.toLowerCase()} ${entry.port}`;
    const first = merged.get(key);
    merged.set(key, first === undefined ? entry : { ...first, slots: (first.slots ?? 1) + (entry.slots ?? 1) });
  }
  return [...merged.values()];
}

/**
 * Fills the hosts' slots in order with `ranks` ranks, or else fills them all. A host without a number has one slot. If no
 * host has a number, they share `ranks` evenly. Hosts that get no rank are left out.
 */
export function placeRanks(where: string, entries: readonly HostEntry[], ranks: number | undefined): Host[] {
  const merged = merge(entries);
  const allSlots = merged.reduce((sum, { slots = 1 }) => sum + slots, 0);
  if (allSlots === 0) throw invalid(`${where} names no host${merged.length > 0 ? ' that has a slot' : ''}.`);
  const size = ranks ?? allSlots;
  if (size > MAX_RANKS) throw invalid(`${where} makes ${size} ranks, and a world has at most ${MAX_RANKS}.`);
  const isEven = merged.every(({ slots }) => slots === undefined);
  if (!isEven && size > allSlots)
    throw invalid(`${where} has room for ${allSlots} of the ${size} ranks. Ask for fewer, or give a host more slots.`);
  const hosts: Host[] = [];
  let firstRank = 0;
  for (const [i, { slots = 1, ...host }] of merged.entries()) {
    const left = size - firstRank;
    const share = isEven ? Math.ceil(left / (merged.length - i)) : Math.min(slots, left);
    if (SLOTS.read(share) === undefined)
      throw invalid(`${where} gives ${host.name} ${share} ranks, and a host takes at most ${MAX_THREAD_RANKS}.`);
    if (share > 0) hosts.push({ ...host, firstRank, ranks: share });
    firstRank += share;
  }
  return hosts;
}

/** How many ranks the hosts have together. */
export const countRanks = (hosts: readonly Host[]): number => hosts.reduce((sum, { ranks }) => sum + ranks, 0);
