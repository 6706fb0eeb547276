/** `@tutti/core` outside Node. */
export * from '../index.js';
export { serveRank } from './serve-rank.js';
