/** `@tutti/core` outside Node. */
export * from '../exports.js';
export { serveRank } from './serve-rank.js';
