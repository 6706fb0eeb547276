/** Finds what will load a TypeScript job. Core has no loader of its own, so it takes the one that its caller has. */
import { findPackage, usualPlaces } from '../../../node/installed.js';

export interface Loader {
  readonly name: 'tsx' | 'vite';
  /** The path of its package.json. */
  readonly manifest: string;
}

const LOADING_FLAG = /^--(import|require|(?:experimental-)?loader)=/;
const TSX = /[=\\/]tsx($|\/(esm|cjs)$|[\\/]dist[\\/])/;
/** Loaders that differ from tsx in such things as decorators. If the caller runs under one, its ranks keep it. */
const OTHER_LOADERS = /ts-node|swc|babel|esbuild-register|jiti|tsimp|oxc-node|amaro/;

export const isTypeScript = (path: string): boolean => /\.([cm]?ts|tsx)$/i.test(path);

/** tsx's own flags do nothing in a thread, so ranks register it themselves. */
export const isTsxFlag = (flag: string): boolean => LOADING_FLAG.test(flag) && TSX.test(flag);

export function findLoader(job: string, flags: readonly string[], canUseVite: boolean): Loader | undefined {
  const loading = flags.filter((flag) => LOADING_FLAG.test(flag)).map((flag) => flag.replace(LOADING_FLAG, ''));
  const hasTsx = flags.some(isTsxFlag);
  if (process.versions.bun !== undefined || process.versions.deno !== undefined) return undefined;
  if (!hasTsx && (!isTypeScript(job) || OTHER_LOADERS.test([...loading, process.env.NODE_OPTIONS].join())))
    return undefined;
  const places = [
    ...loading.filter((path) => /^(file:|\/|\w:).*[\\/]tsx[\\/]dist[\\/]/.test(path)),
    job,
    ...usualPlaces(),
  ];
  const within = (owner: string, name: string): string | undefined =>
    findPackage(`${name}/package.json`, [...places, findPackage(`${owner}/package.json`, places)]);
  const tsx = within('@tutti/cli', 'tsx');
  if (tsx !== undefined) return { name: 'tsx', manifest: tsx };
  const vite = canUseVite ? within('vitest', 'vite') : undefined;
  return vite === undefined ? undefined : { name: 'vite', manifest: vite };
}
