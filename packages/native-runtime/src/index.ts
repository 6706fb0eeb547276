/** What the generated bindings, and the backends that are built on them, use. None of it is a stable API. */
export type { Addon, Word } from './addon.js';
export { canShrink, hold } from './buffers.js';
export { markReleased, type Handle } from './handle.js';
export { openLibrary, StatusError, type LibraryBase } from './library.js';
export * from './table.js';
