/**
 * V8 optimises code on threads of its own. Where ranks take every core, each of those keeps some rank off its core, and so
 * all of them waiting. Ranks run the same code and come to compile it together, so it is over sooner on their own threads.
 */
import { availableParallelism } from 'node:os';

export const COMPILE_INLINE = '--no-concurrent-recompilation';

/** Unless the user has given Node that flag or its opposite, or the runtime is another. */
export function shouldCompileInline(ranks: number): boolean {
  const isNode = !('bun' in process.versions || 'deno' in process.versions);
  const isChosen = process.execArgv.some((flag) => /concurrent[-_]recompilation$/.test(flag));
  return isNode && !isChosen && ranks > 1 && ranks >= availableParallelism();
}
