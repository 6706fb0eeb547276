/** Bundles the page in memory. */
import { extname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, type Rolldown } from 'vite';

const TYPES: Record<string, string> = { '.html': 'text/html', '.js': 'text/javascript', '.css': 'text/css' };

/** Resolves to the page's files, by the paths at which to serve them. */
export async function buildPage(): Promise<Map<string, { type: string; body: string | Uint8Array }>> {
  const root = fileURLToPath(new URL('../../src/tabs/page', import.meta.url));
  const built = await build({ root, configFile: false, logLevel: 'error', build: { write: false } });
  return new Map(
    (built as Rolldown.RolldownOutput).output.map((file) => [
      file.fileName === 'index.html' ? '/' : `/${file.fileName}`,
      { type: TYPES[extname(file.fileName)], body: file.type === 'chunk' ? file.code : file.source },
    ]),
  );
}
