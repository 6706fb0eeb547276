/** `@tutti/core/gateway`: what `@tutti/web` needs in order to join a job on a visitor's behalf. It is not a stable API. */
import type { Given } from '../../../checks.js';
import { invalid } from '../../../errors.js';
import { findJoinerRank } from '../../../membership/node/environment.js';
import { INIT_OPTIONS } from '../../../membership/options.js';
import { readSettings } from '../../../membership/settings.js';
import type { JobSearch } from '../endpoint.js';
import { ProcessSearch } from './process-search.js';

export { MAX_RANKS } from '../../../limits.js';
export { PROTOCOL_VERSION } from '../../../membership/select-backend.js';

/** Checks a gateway's `rendezvous`, `token` and `network`, or else their variables. Returns a function that starts a search. */
export function searchesFor(where: string, options: Given): () => JobSearch {
  const settings = readSettings(where, { ...options, join: true }, INIT_OPTIONS);
  if (findJoinerRank(settings, process.env).rendezvousList.length === 0)
    throw invalid(`${where}: set \`rendezvous\` or TUTTI_RENDEZVOUS to the job's, or to a member's \`joinAddress\`.`);
  return () => new ProcessSearch(settings, []);
}
