import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';
import { buildDouble } from './build.js';

const folders = [];
afterAll(() => folders.forEach((folder) => rmSync(folder, { recursive: true, maxRetries: 3 })));

/** The variables that put the double in place of both libraries. Its folder lasts as long as the test file. */
export async function onDouble(settings = {}) {
  const [library, folder] = [await buildDouble(), mkdtempSync(join(tmpdir(), 'tutti-double-'))];
  folders.push(folder);
  const own = { TUTTI_CUDA_LIBRARY: library, TUTTI_NCCL_LIBRARY: library, DOUBLE_FOLDER: folder };
  return { ...process.env, NCCL_SOCKET_IFNAME: undefined, ...own, ...settings };
}
