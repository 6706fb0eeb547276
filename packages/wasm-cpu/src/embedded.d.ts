/** What the build embeds, as the manifest's `embed` lists it, so that a user's bundle needs no other file. */
export const progressWorker: string;
/** The two modules, one after the other, in Brotli and base64. */
export const kernels: { readonly packed: string; readonly lengths: readonly number[] };
export const transportWorker: string;
