/** Decides whether a job's ranks need tsx, which is Tutti's one loader of TypeScript, and finds it. */
import { findPackage, usualPlaces } from '../../../node/installed.js';

const TSX_FLAG = /^--(import|require|(experimental-)?loader)=(.*[\\/])?tsx($|\/(esm|cjs)$|[\\/]dist[\\/])/;

export const isTypeScript = (path: string): boolean => /\.([cm]?ts|tsx)$/i.test(path);

/** Whether a flag of Node's loads tsx. Such a flag does nothing in a thread, so ranks register tsx themselves. */
export const isTsxFlag = (flag: string): boolean => TSX_FLAG.test(flag);

/** Returns the path of tsx's package.json, or nothing if the ranks do without it. Only a user's bundle can lack it. */
export function findTsx(job: string, flags: readonly string[]): string | undefined {
  // Bun and Deno load TypeScript by themselves.
  if (process.versions.bun !== undefined || process.versions.deno !== undefined) return undefined;
  if (!isTypeScript(job) && !flags.some(isTsxFlag)) return undefined;
  return findPackage('tsx/package.json', [...usualPlaces(), job]);
}
