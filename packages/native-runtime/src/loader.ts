/** Finds a package's own files and loads its addon. It does not import core, so a progress thread can load it quickly. */
import { existsSync } from 'node:fs';
import { dirname, join, sep } from 'node:path';
import { fileURLToPath } from 'node:url';

const PLATFORM = `${process.platform}-${process.arch}`;
/** Where an addon may be, within its package: the prebuilt one first, and then the one that cmake-js builds. */
const ADDON_PATHS = [`prebuilds/${PLATFORM}/addon.node`, 'build/Release/addon.node'];

declare const __webpack_require__: unknown;

/** Bundlers warn about a `createRequire` that is imported in the usual way. */
const requireFrom = (file: string): NodeJS.Require => process.getBuiltinModule('node:module').createRequire(file);

/** Returns the folder of the package, or nothing if the module at `moduleUrl` has been bundled out of it. */
function findFolder(name: string, moduleUrl: string): string | undefined {
  // webpack gives a module the URL that it had before it was bundled.
  if (typeof __webpack_require__ === 'function') return undefined;
  try {
    const folder = dirname(requireFrom(moduleUrl).resolve(`${name}/package.json`));
    return fileURLToPath(moduleUrl).startsWith(folder + sep) ? folder : undefined;
  } catch {
    // A CommonJS bundle has no URL, and a bundle that has been deployed has no package beside it.
    return undefined;
  }
}

/** A package with an addon. Its errors are worded to serve as the reason why a backend is passed over. */
export class NativePackage<Exports> {
  private folder: string | undefined;
  private loaded: Exports | undefined;

  /** `moduleUrl` is the `import.meta.url` of any module of the package. Nothing is read until it is needed. */
  constructor(
    private readonly name: string,
    private readonly moduleUrl: string,
  ) {}

  /** Returns the absolute path of one of the package's files. It throws in a bundle, which has left them behind. */
  pathOf(file: string): string {
    this.folder ??= findFolder(this.name, this.moduleUrl);
    if (this.folder !== undefined) return join(this.folder, file);
    throw new Error(
      `${this.name} has an addon, and cannot be bundled. Keep Tutti out of the bundle, by external: ['@tutti/*'] in ` +
        'esbuild, ssr.external in Vite, or externals: [/^@tutti\\//] in webpack',
    );
  }

  /** Returns the addon's exports, and loads it on first use. */
  addon(): Exports {
    this.loaded ??= this.load();
    return this.loaded;
  }

  private load(): Exports {
    if (process.platform !== 'linux') throw new Error(`${this.name} runs only on Linux`);
    const path = ADDON_PATHS.map((file) => this.pathOf(file)).find((one) => existsSync(one));
    try {
      if (path === undefined) throw new Error(`there is no prebuilt one for ${PLATFORM}`);
      return requireFrom(path)(path) as Exports;
    } catch (cause) {
      const advice = `Build it with CMake and a C++17 compiler: in ${this.pathOf('')}, run \`npm run build:addon\``;
      throw new Error(`the addon of ${this.name} cannot be loaded: ${(cause as Error).message}. ${advice}`, { cause });
    }
  }
}
