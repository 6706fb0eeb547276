import { fileURLToPath } from 'node:url';

export const KERNELS_ROOT = fileURLToPath(new URL('..', import.meta.url));

/** One package's compiled kernels. Each file in `targets/` has one as its default export. */
export interface Target {
  /** Where the committed files are, from the repository's root. */
  readonly output: string;
  /** Compiles into an empty folder, and returns the names of the files to commit. */
  build(folder: string): string[];
}
