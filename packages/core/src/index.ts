/** The entry for Node. The build replaces it with a bundle, so that it is the same copy however it is imported. */
export * from './exports.js';
