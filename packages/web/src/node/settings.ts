/** The options of `attachGateway`, checked. */
import { MAX_RANKS, searchesFor } from '@tutti/core/gateway';
import { checkInteger, checkOptions, checkString, invalid, show, type JobSearch } from '@tutti/core/internal';
import type { GatewayOptions } from './options.js';

export interface GatewaySettings extends Required<Pick<GatewayOptions, 'admit' | 'path' | 'origins' | 'maxVisitors'>> {
  readonly search: () => JobSearch;
}

export const WHERE = 'attachGateway';
const KNOWN = new Set(['admit', 'rendezvous', 'token', 'network', 'path', 'origins', 'maxVisitors']);

/** Writes a listed origin as a browser does. */
function originOf(given: unknown): string {
  const text = checkString(WHERE, 'origins', given).trim();
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url !== undefined && url.href === `${url.origin}/` && !text.includes('*')) return url.origin;
  throw invalid(
    `${WHERE}: \`origins\` has ${show(given)}. Write each as https://example.org, with no path or wildcard.`,
  );
}

function pathOf(given: unknown): string {
  const path = checkString(WHERE, 'path', given).trim();
  if (/^\/(?!\/)[^?#]*$/.test(path)) return new URL(path, 'ws://gateway').pathname;
  throw invalid(
    `${WHERE}: \`path\` must start with one slash and have no query, as /tutti does, but is ${show(given)}.`,
  );
}

export function readOptions(given: unknown): GatewaySettings {
  const { admit, path = '/tutti', origins = [], maxVisitors = 64, ...job } = checkOptions(WHERE, given, KNOWN);
  if (typeof admit !== 'function')
    throw invalid(
      `${WHERE}: \`admit\` must be a function that says whether a request may join the job, but is ${show(admit)}.`,
    );
  if (!Array.isArray(origins)) throw invalid(`${WHERE}: \`origins\` must be an array, but is ${show(origins)}.`);
  return {
    admit: admit as GatewayOptions['admit'],
    path: pathOf(path),
    origins: origins.map(originOf),
    maxVisitors: checkInteger(WHERE, 'maxVisitors', maxVisitors, 1, MAX_RANKS),
    search: searchesFor(WHERE, job),
  };
}
