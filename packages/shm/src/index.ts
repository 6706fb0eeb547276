import type { SharingPart } from '@tutti/core/internal';
import { loadAddon } from './addon.js';
import { Share } from './share.js';

/** What `@tutti/core` looks for in this package. A program only installs it: this export is not a stable API. */
export const shm: SharingPart = { open: () => new Share(loadAddon()) };
