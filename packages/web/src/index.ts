/** `@tutti/web` in a page or a worker. */
export {};
