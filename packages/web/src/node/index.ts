/** `@tutti/web` in Node, which adds the gateway's server. */
export * from '../index.js';
