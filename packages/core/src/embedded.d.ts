/** What the build embeds, as the manifest's `embed` lists it, so that a user's bundle needs no other file. */
export const threadWatcher: string;
export const formatHook: string;
