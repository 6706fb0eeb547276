/** How a rank is prepared for its program, with the files of the host that it runs on. */
import { findTsx, isTsxFlag } from './find-tsx.js';
import { PRELUDE_FLAG } from './flags.js';
import type { JobSpec, Setup } from './job.js';

/** The flags of Node that each rank gets. */
function rankFlags(inherited: readonly string[], hasPrelude: boolean, registersTsx: boolean): string[] {
  const kept = registersTsx ? inherited.filter((flag) => !isTsxFlag(flag)) : [...inherited];
  if (!hasPrelude) return kept;
  // The prelude registers tsx. It comes after any loader of the user's, but ahead of preloads that relied on tsx's own flag.
  return kept.length < inherited.length ? [PRELUDE_FLAG, ...kept] : [...kept, PRELUDE_FLAG];
}

/** `inherited` has the flags of the Node that the user started. */
export function flagsAndSetup(spec: JobSpec, inherited: readonly string[]): [flags: string[], setup: Setup] {
  const tsx = findTsx(spec.script, inherited);
  return [
    rankFlags(inherited, spec.launched === undefined, tsx !== undefined),
    { tsx, terminals: spec.output.terminals },
  ];
}
