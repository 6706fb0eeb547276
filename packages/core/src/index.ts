/** The entry for Node. */
export * from './exports.js';
