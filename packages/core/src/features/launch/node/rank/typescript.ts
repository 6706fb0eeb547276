/** Loads TypeScript in a rank, by the loader that its launcher has found. */
import { pathToFileURL } from 'node:url';
import { requireFrom } from '../../../../node/installed.js';
import type { Loader } from '../find-loader.js';
import formatHook from './format-hook.js?script';
import { withFormat, type Context, type Found } from './format-hook.js';

interface Vite {
  createServer(config: object): Promise<{ environments: { ssr: unknown } }>;
  createServerModuleRunner(environment: unknown, options: object): { import(path: string): Promise<unknown> };
}

interface Hooks {
  register(url: string): void;
  registerHooks?(hooks: {
    resolve(specifier: string, context: Context, next: (specifier: string, context: Context) => Found): Found;
  }): void;
}

const OWN_FILE = /[\\/](@tutti|packages)[\\/](core|wasm-cpu|shm|ucx|native-cuda|compression|tfjs)[\\/]dist[\\/]/;

interface TsxApi {
  register(): void;
}

/**
 * Registers tsx for `require`, but keeps it off Tutti's modules. It would turn those into CommonJS, and so load a
 * second core beside the one that backends import.
 */
function registerForRequire(require: NodeJS.Require): void {
  const { extensions } = require;
  const byNode = extensions['.js'];
  (require('tsx/cjs/api') as TsxApi).register();
  const byTsx = extensions['.js'];
  extensions['.js'] = (module, path): unknown => (OWN_FILE.test(path) ? byNode : byTsx)(module, path);
}

/** The hook as an ES module, which is what `register` takes. */
const HOOK_MODULE = `const exports = {}, require = process.getBuiltinModule;
{ ${formatHook} }
export const { resolve } = exports;`;

/** Hooks that are registered first run last, so tsx sees the format that this one gives. */
function registerFormatHook(): void {
  const module = process.getBuiltinModule('node:module') as Hooks;
  // Before Node 25, tsx may use `module.register`. A hook of the newer `registerHooks` would run ahead of tsx's.
  if (Number.parseInt(process.versions.node) < 25)
    return module.register(`data:text/javascript,${encodeURIComponent(HOOK_MODULE)}`);
  module.registerHooks!({ resolve: (specifier, context, next) => withFormat(next(specifier, context), context) });
}

export async function registerTsx({ manifest }: Loader): Promise<void> {
  const require = requireFrom(manifest);
  registerForRequire(require);
  registerFormatHook();
  // Imports the ES module build of tsx's API, as its CommonJS build cannot find its own hooks.
  (
    (await import(
      /* webpackIgnore: true */ /* @vite-ignore */ new URL('dist/esm/api/index.mjs', pathToFileURL(manifest)).href
    )) as TsxApi
  ).register();
}

/** A server of Vite's that opens no port, watches nothing, and leaves packages to Node. */
const ONLY_A_LOADER = {
  configFile: false,
  logLevel: 'silent',
  appType: 'custom',
  server: { middlewareMode: true, ws: false, hmr: false, watch: null },
  optimizeDeps: { noDiscovery: true },
  ssr: { external: true },
};

export async function importByVite({ manifest }: Loader, path: string): Promise<unknown> {
  const vite = (await import(
    /* webpackIgnore: true */ /* @vite-ignore */ new URL('dist/node/index.js', pathToFileURL(manifest)).href
  )) as Vite;
  const { environments } = await vite.createServer(ONLY_A_LOADER);
  return vite.createServerModuleRunner(environments.ssr, { hmr: false }).import(path);
}
