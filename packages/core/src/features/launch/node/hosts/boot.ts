/**
 * The first program on a host. The launcher sends its text, so it runs whatever is installed there. It says what the host
 * lacks, or else loads the agent. It avoids recent syntax, so that an old Node gets as far as saying that it is old.
 */
import { existsSync, readFileSync, writeSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { GREETING, type BootArguments } from './messages.js';

const { folder, script, manifest, version, leastNode } = JSON.parse(process.argv[1]) as BootArguments;

function refuse(why: string): never {
  writeSync(1, `\n${GREETING}${why.replace(/\n/g, '\\n')}\n`);
  process.exit(1);
}

/** Tutti may be at another path than on the launcher's host, as when it is installed globally there. */
function findManifest(): string {
  try {
    return existsSync(manifest)
      ? manifest
      : createRequire(join(folder, 'index.js')).resolve('@tutti/core/package.json');
  } catch {
    return refuse(`has no Tutti. Install version ${version} in ${folder}.`);
  }
}

if (process.versions.node.localeCompare(leastNode, 'en', { numeric: true }) < 0)
  refuse(`has Node ${process.versions.node}, and Tutti needs ${leastNode} or later.`);
try {
  process.chdir(folder);
} catch (error) {
  const { code } = error as NodeJS.ErrnoException;
  refuse(code === 'ENOENT' ? `has no folder ${folder}.` : `cannot enter the folder ${folder} (${code}).`);
}
if (script !== undefined && !existsSync(script)) refuse(`has no script ${script}.`);
const found = findManifest();
const own = (JSON.parse(readFileSync(found, 'utf8')) as { version: string }).version;
if (own !== version) refuse(`has Tutti ${own} in ${join(found, '..')}, and the job needs ${version}.`);
import(pathToFileURL(join(found, '../dist/host-agent.js')).href).catch((error: Error) =>
  refuse(`cannot load Tutti: ${error.message}`),
);
