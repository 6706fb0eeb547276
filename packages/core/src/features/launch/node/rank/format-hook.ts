/**
 * A module hook that makes a job's TypeScript files ES modules, whatever their package.json says. `npm init` says CommonJS,
 * in which a job could not start with `await init()`. A file that uses what only CommonJS has is left as it is.
 */
import { readFileSync } from 'node:fs';

export interface Context {
  readonly conditions: Iterable<string>;
}

export interface Found {
  readonly url: string;
  readonly format?: string | null;
}

const COMMON = /(?<![.\w])(require(\(|\.main|\.resolve)|__dirname|__filename|module\.exports)|^export =/m;
const MODULE = /\bimport\.meta\b|^((export )?(const|let) .*= )?await /m;

export function withFormat(found: Found, { conditions }: Context): Found {
  const url = new URL(found.url);
  const isJob = url.protocol === 'file:' && /\.tsx?$/.test(url.pathname) && !url.pathname.includes('/node_modules/');
  if (!isJob || [...conditions].includes('require')) return found;
  const code = readFileSync(url, 'utf8');
  return COMMON.test(code) && !MODULE.test(code) ? found : { ...found, format: 'module' };
}

export async function resolve(
  specifier: string,
  context: Context,
  next: (specifier: string, context: Context) => Promise<Found>,
): Promise<Found> {
  return withFormat(await next(specifier, context), context);
}
