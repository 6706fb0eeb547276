/** Finds a backend's package by name. Core does not depend on it, so it may be installed only beside the program. */
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Backend } from '../backend/link.js';

const PACKAGES: Record<string, { specifier: string; exported: string }> = {
  'wasm-cpu': { specifier: '@tutti/wasm-cpu', exported: 'wasmCpu' },
  ucx: { specifier: '@tutti/ucx', exported: 'ucx' },
  cuda: { specifier: '@tutti/native-cuda', exported: 'cuda' },
};

function locate(specifier: string): string {
  const inFolder = join(process.cwd(), 'index.js');
  for (const from of [import.meta.url, resolve(process.argv[1] ?? inFolder), inFolder]) {
    try {
      return pathToFileURL(createRequire(from).resolve(specifier)).href;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'MODULE_NOT_FOUND') throw error;
    }
  }
  throw new Error(`the package ${specifier} is not installed`);
}

const imported = new Map<string, Promise<Backend>>();

async function load(name: string): Promise<Backend> {
  const { specifier, exported } = PACKAGES[name];
  return ((await import(locate(specifier))) as Record<string, Backend>)[exported];
}

export function importBackend(name: string): Promise<Backend> {
  if (!imported.has(name)) imported.set(name, load(name));
  return imported.get(name)!;
}
