/** Returns 128 random bits as text. A page that was served by plain HTTP has no `crypto.randomUUID`. */
export const randomId = (): string => crypto.getRandomValues(new Uint32Array(4)).join('-');
