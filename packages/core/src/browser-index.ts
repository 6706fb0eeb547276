/** `@tutti/core` outside Node. */
export * from './exports.js';
export { serveRank } from './features/launch/browser/serve-rank.js';
