/** The packages that are published. */
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** What `exports` gives for a subpath: a file, or one of these for each condition. */
export type Target = string | { readonly [condition: string]: Target };

export interface Package {
  /** Its name without the scope. */
  readonly name: string;
  readonly folder: string;
  readonly manifest: { readonly exports: Readonly<Record<string, Target>> };
}

export const ROOT = fileURLToPath(new URL('../../..', import.meta.url));

export const PACKAGES: readonly Package[] = readdirSync(join(ROOT, 'packages')).map((name) => {
  const folder = join(ROOT, 'packages', name);
  const manifest = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')) as Package['manifest'];
  return { name, folder, manifest };
});
