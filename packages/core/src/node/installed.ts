/** Whether this code runs from the package's own files. A bundler moves it away from them, and then they may not be there at all. */
import { resolve } from 'node:path';

declare const __webpack_require__: unknown;

// webpack gives the URL that the file had when it was bundled. A CommonJS bundle has none.
const url = typeof __webpack_require__ === 'function' ? '' : import.meta.url;

/** The URL of the package's `dist` folder, unless this code has been bundled. */
export const INSTALLED_AT = /^(.*\/core\/dist\/)(node-part-main|node\/installed)\.js/.exec(url ?? '')?.[1];

export const KEEP_EXTERNAL =
  "Keep Tutti out of the bundle, by external: ['@tutti/*'] in esbuild, ssr.external in Vite, or externals: [/^@tutti\\//] in webpack";

/** `createRequire`, reached indirectly because webpack rewrites the calls of it that it can see. */
export const requireFrom = (place: string): NodeJS.Require =>
  process.getBuiltinModule('node:module').createRequire(place);

/** The file of a package, as the first of these places that has it sees it. */
export function findPackage(specifier: string, places: readonly (string | undefined)[]): string | undefined {
  for (const place of places) {
    try {
      if (place !== undefined) return requireFrom(place).resolve(specifier);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'MODULE_NOT_FOUND') throw error;
    }
  }
  return undefined;
}

/** Where to look for a package: beside this one, beside the program, and in the working directory. */
export function usualPlaces(): (string | undefined)[] {
  const inFolder = resolve('index.js');
  return [INSTALLED_AT, resolve(process.argv[1] ?? inFolder), inFolder];
}
