/** Finds the package of a backend or a part by name. Core does not depend on it, so it may be installed only beside the program. */
import { pathToFileURL } from 'node:url';
import type { Backend } from '../../../backend/link.js';
import type { SharingPart } from '../../../backend/parts.js';
import { findPackage, INSTALLED_AT, KEEP_EXTERNAL, usualPlaces } from '../../../node/installed.js';

const PACKAGES: Record<string, { specifier: string; exported: string }> = {
  'wasm-cpu': { specifier: '@tutti/wasm-cpu', exported: 'wasmCpu' },
  ucx: { specifier: '@tutti/ucx', exported: 'ucx' },
  cuda: { specifier: '@tutti/native-cuda', exported: 'cuda' },
  shm: { specifier: '@tutti/shm', exported: 'shm' },
};

const imported = new Map<string, Promise<unknown>>();

/**
 * Imports `wasm-cpu` by a literal name, so that bundlers include it. The `try` keeps them from failing if it is
 * missing.
 */
async function bundledWasmCpu(): Promise<Backend> {
  try {
    // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-assertion -- that package is built after this one
    return ((await import('@tutti/wasm-cpu' as string)) as { wasmCpu: Backend }).wasmCpu;
  } catch (cause) {
    throw new Error('the package @tutti/wasm-cpu was not installed when this program was bundled', { cause });
  }
}

async function load(name: string, beside: string | undefined): Promise<unknown> {
  const { specifier, exported } = PACKAGES[name];
  if (INSTALLED_AT === undefined) {
    if (name === 'wasm-cpu') return bundledWasmCpu();
    // The package cannot be bundled, so it would import a second copy of core.
    throw new Error(`${specifier} has an addon, and cannot work with a bundled core. ${KEEP_EXTERNAL}`);
  }
  const path = findPackage(specifier, [beside, ...usualPlaces()]);
  if (path === undefined) throw new Error(`the package ${specifier} is not installed`);
  return (
    (await import(/* webpackIgnore: true */ /* @vite-ignore */ pathToFileURL(path).href)) as Record<string, unknown>
  )[exported];
}

function loadOnce(name: string, beside: string | undefined): Promise<unknown> {
  const key = `${name} ${beside}`;
  if (!imported.has(key)) imported.set(key, load(name, beside));
  return imported.get(key)!;
}

export const importBackend = (name: string, beside?: string): Promise<Backend> =>
  loadOnce(name, beside) as Promise<Backend>;
export const importSharing = (beside?: string): Promise<SharingPart> => loadOnce('shm', beside) as Promise<SharingPart>;
