/**
 * `@tutti/wasm-cpu/standalone`: what `launch` starts ranks from in a user's bundle. It is not for programs.
 * A rank cannot start from that bundle without running the user's main program again, and its job need not import core.
 */
// eslint-disable-next-line no-restricted-imports -- core has no entry point for it, as importing it starts a rank
import program from '../../core/src/features/launch/node/rank/rank-module.js?program';

/** Core's program for a rank, with this package, as CommonJS. */
export const rankModule: string = program;
