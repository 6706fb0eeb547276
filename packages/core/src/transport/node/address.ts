/** Rendezvous addresses, as people write them. */
import { BlockList, isIP, isIPv6 } from 'node:net';
import { networkInterfaces } from 'node:os';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { Address } from '../../backend/network.js';
import { invalid } from '../../errors.js';
import { expandHome } from '../../variables.js';
import { show } from '../../wording.js';

export type Rendezvous = Address | { readonly path: string };

const DEFAULT_PORT = 29_500;
const HOST_NAME = /^(?![\d.]+$)[a-z0-9_]([a-z0-9_.-]{0,252})$/;

const loopback = new BlockList();
loopback.addSubnet('127.0.0.0', 8);
loopback.addAddress('::1', 'ipv6');

/** Whether a host's spelling alone shows that it is loopback. Another name may resolve to it here, and to something else elsewhere. */
export function isLoopback(host: string): boolean {
  return isIP(host) === 0 ? /(^|\.)localhost\.?$/.test(host) : loopback.check(host, isIPv6(host) ? 'ipv6' : 'ipv4');
}

/** The addresses at which other hosts may be able to reach this one, IPv4 first. */
export function outwardAddresses(): string[] {
  const all = Object.values(networkInterfaces()).flatMap((list) => list ?? []);
  const usable = all.filter(({ internal, scopeid }) => !internal && !scopeid);
  return usable.sort((a, b) => a.family.localeCompare(b.family)).map(({ address }) => address);
}

export function formatAddress({ host, port }: Address): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

export const nameOfRendezvous = (rendezvous: Rendezvous): string =>
  'path' in rendezvous ? rendezvous.path : formatAddress(rendezvous);

/** Addresses may be listed with commas between them. A file's name may hold a comma, so it is never split. */
export function parseRendezvousList(texts: readonly string[], source: string): Rendezvous[] {
  const split = (text: string): string[] =>
    /^\s*file:/i.test(text)
      ? [text]
      : text
          .trim()
          .replace(/,$/, '')
          .split(/\s*,\s*/);
  return texts.flatMap(split).map((text) => parseRendezvous(text, source));
}

/** The URL for what follows `file:`, which may be `///path`, `/path`, or `~/path` after any of those slashes. */
function fileUrlOf(rest: string, source: string): string {
  // In a path that someone typed, these are part of the name.
  const escape = (text: string): string => text.replace(/[#?]|%(?![0-9a-f]{2})/gi, encodeURIComponent);
  const [, home, below] = /^\/{0,3}([~$][^/\\]*[/\\]?)(.*)$/s.exec(rest) ?? [];
  const folder = home && expandHome(home, source);
  if (folder !== home) return pathToFileURL(`${folder}/`).href + escape(below);
  // URL would take a relative path as one from the root. As a host's name, it is refused.
  return /^(\/|[a-z]:[/\\])/i.test(rest) ? `file:${escape(rest)}` : `file://${escape(rest)}`;
}

/** `source` names the option or variable that the text came from. */
export function parseRendezvous(text: string, source: string): Rendezvous {
  const refuse = (why: string): Error =>
    invalid(`\`${source}\` is ${show(text)}, ${why}. Write tcp://host:port, host:port or file:///path.`);
  const [, file] = /^file:(?!\d+$)(.*)$/is.exec(text.trim()) ?? [];
  if (file !== undefined) {
    const url = fileUrlOf(file, source);
    try {
      const path = fileURLToPath(url);
      if (!/[/\\]$|\0/.test(path)) return { path };
    } catch {
      throw refuse('which is not an absolute path');
    }
    throw refuse('which does not name a file');
  }
  const [, scheme = 'tcp', rest] = /^(?:([a-z][a-z0-9+.-]*):\/\/)?(.*)$/is.exec(text.trim())!;
  if (scheme.toLowerCase() !== 'tcp') throw refuse(`and ${scheme}:// is not a kind of rendezvous`);

  const authority = rest.replace(/\/$/, '');
  const match = isIPv6(authority)
    ? [authority, authority]
    : (/^\[(.+)\](?::(.*))?$/s.exec(authority) ?? /^([^:]*)(?::(.*))?$/s.exec(authority)!);
  // An interface's name, after the %, keeps its case.
  const host = match[1].replace(/^[^%]*/, (part) => part.toLowerCase());
  const port = match[2] as string | undefined;
  if (isIP(host) === 0 && !HOST_NAME.test(host)) throw refuse('which has no valid host');
  if (port !== undefined && !(/^\d{1,5}$/.test(port) && Number(port) >= 1 && Number(port) <= 65_535)) {
    throw refuse('whose port is not from 1 to 65535');
  }
  return { host, port: port === undefined ? DEFAULT_PORT : Number(port) };
}
