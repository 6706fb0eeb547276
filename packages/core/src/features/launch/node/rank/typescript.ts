/**
 * Lets a rank load TypeScript, by tsx. A loader that the rank already has from Node's flags still compiles each file first,
 * with its own treatment of such things as decorators, and tsx then finds nothing left to do.
 */
import { pathToFileURL } from 'node:url';
import { requireFrom } from '../../../../node/installed.js';
import { withFormat, type Context, type Resolved } from './format-hook.js';
import formatHookScript from './format-hook.js?script';

interface Hooks {
  register(url: string): void;
  registerHooks?(hooks: {
    resolve(specifier: string, context: Context, next: (specifier: string, context: Context) => Resolved): Resolved;
  }): void;
}

interface TsxApi {
  register(): void;
}

const OWN_FILE =
  /[\\/](@tutti|packages)[\\/](core|wasm-cpu|shm|ucx|native-\w+|checkpoint|compression|tfjs|web)[\\/]dist[\\/]/;

/**
 * Registers tsx for `require`, but keeps it off Tutti's modules. It would turn those into CommonJS, and so load a
 * second core beside the one that backends import.
 */
function registerForRequire(require: NodeJS.Require): void {
  const { extensions } = require;
  const before = { ...extensions };
  (require('tsx/cjs/api') as TsxApi).register();
  const byTsx = extensions['.js'];
  extensions['.js'] = (module, path): unknown => (OWN_FILE.test(path) ? before['.js'] : byTsx)(module, path);
  // These handlers do not call each other, so that of the user's own loader is put back.
  if (before['.ts'] !== undefined) extensions['.ts'] = before['.ts'];
}

/** The format hook as an ES module, for the thread in which `module.register` runs hooks. */
const formatHookModule = (tsx: string): string => `const exports = {}, require = process.getBuiltinModule;
{ ${formatHookScript} }
export const resolve = async (specifier, context, next) =>
  exports.withFormat(await next(specifier, context), context, ${JSON.stringify(tsx)});`;

/** Hooks that are registered first run last, so tsx sees the format that this one gives. */
function registerFormatHook(tsx: string): void {
  const module = process.getBuiltinModule('node:module') as Hooks;
  // Before Node 25, tsx may use `module.register`. A hook of the newer `registerHooks` would run ahead of tsx's.
  if (Number.parseInt(process.versions.node) < 25)
    return module.register(`data:text/javascript,${encodeURIComponent(formatHookModule(tsx))}`);
  module.registerHooks!({ resolve: (specifier, context, next) => withFormat(next(specifier, context), context, tsx) });
}

/** `tsx` is the path of its package.json. */
export async function registerTsx(tsx: string): Promise<void> {
  registerForRequire(requireFrom(tsx));
  registerFormatHook(tsx);
  // This is the ES module build of tsx's API, as its CommonJS build cannot find its own hooks.
  const url = new URL('dist/esm/api/index.mjs', pathToFileURL(tsx)).href;
  const api = (await import(/* webpackIgnore: true */ /* @vite-ignore */ url)) as TsxApi;
  api.register();
}
