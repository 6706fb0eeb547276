// Ranks in this thread, and what the tests do to their files.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { initAll } from '@tutti/core';
import { onTestFinished } from 'vitest';

export const MIB = 2 ** 20;

export async function onRanks(size, main, options = {}) {
  const comms = await initAll(size, { backend: 'wasm-cpu', timeoutMs: 60_000, ...options });
  try {
    return await Promise.all(comms.map(main));
  } finally {
    await Promise.all(comms.map((comm) => (comm.abort(), comm.close())));
  }
}

/** Resolves to the error of a call that must fail. */
export const errorOf = (promise) =>
  promise.then(
    () => Promise.reject(new Error('The call did not fail.')),
    (error) => error,
  );

export const namesIn = (folder) => readdirSync(folder).sort();
export const indexOf = (checkpoint) => JSON.parse(readFileSync(join(checkpoint, 'index.json'), 'utf8'));

export function change(path, edit) {
  const bytes = readFileSync(path);
  writeFileSync(path, edit(bytes) ?? bytes);
}

const handle = await open(import.meta.filename);
const FileHandle = Object.getPrototypeOf(handle);
await handle.close();

/** Until the test ends, `wrapper(run, file, ...args)` stands in for a method of every open file. */
export function onFiles(method, wrapper) {
  const real = FileHandle[method];
  FileHandle[method] = function (...args) {
    return wrapper((...other) => real.apply(this, other.length > 0 ? other : args), this, ...args);
  };
  onTestFinished(() => void (FileHandle[method] = real));
}
