/**
 * A module hook that makes a job's TypeScript files ES modules, whatever their package.json says. `npm init` says CommonJS,
 * in which a job could not start with `await init()`. A file that only CommonJS can run is left as it is.
 */
import { readFileSync } from 'node:fs';
import type { transformSync } from 'esbuild';

export interface Context {
  readonly conditions: Iterable<string>;
}

export interface Resolved {
  readonly url: string;
  readonly format?: string | null;
}

const COMMON_JS_MARK = '__tutti_common_js__';
const MODULE_MARK = '__tutti_module__';
const COMMON_JS_NAMES = ['require', '__dirname', '__filename', 'exports', 'module.exports'];
/** A file that does not match this cannot need CommonJS, and so is spared the start of the parser's process. */
const MAY_NEED_COMMON_JS = /require|__dirname|__filename|exports|export\s*=/;

/** esbuild replaces only the names that the file uses without declaring them, and nothing in a comment or a string. */
function needsCommonJs(url: URL, tsx: string): boolean {
  const source = readFileSync(url, 'utf8');
  if (!MAY_NEED_COMMON_JS.test(source)) return false;
  const requireFromTsx = process.getBuiltinModule('node:module').createRequire(tsx);
  const esbuild = requireFromTsx('esbuild') as { transformSync: typeof transformSync };
  const marks = Object.fromEntries(COMMON_JS_NAMES.map((name) => [name, COMMON_JS_MARK]));
  let code: string;
  try {
    ({ code } = esbuild.transformSync(source, {
      loader: url.pathname.endsWith('.tsx') ? 'tsx' : 'ts',
      define: { ...marks, 'import.meta': MODULE_MARK },
      supported: { 'top-level-await': false },
    }));
  } catch {
    // The file has a top-level await, or else a syntax error, which tsx will report.
    return false;
  }
  // TypeScript's `export =` comes out as this assignment.
  return (code.includes(COMMON_JS_MARK) || /^module\.exports = /m.test(code)) && !code.includes(MODULE_MARK);
}

/** `tsx` is the path of tsx's package.json. */
export function withFormat(resolved: Resolved, { conditions }: Context, tsx: string): Resolved {
  const url = new URL(resolved.url);
  const isJob = url.protocol === 'file:' && /\.tsx?$/.test(url.pathname) && !url.pathname.includes('/node_modules/');
  if (!isJob || [...conditions].includes('require')) return resolved;
  return needsCommonJs(url, tsx) ? resolved : { ...resolved, format: 'module' };
}
