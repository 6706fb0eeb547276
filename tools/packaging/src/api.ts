/**
 * Writes the API reports, or with --check fails if the committed ones differ. Either way, it fails if a declaration has
 * no doc comment, or if a public entry point mentions a type that users cannot import.
 */
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { parseArgs } from 'node:util';
import { PACKAGES, ROOT } from './packages.js';
import { reportsOf } from './reports.js';

const { check } = parseArgs({ options: { check: { type: 'boolean' } } }).values;
const ADVICE = 'Run `npm run api`, and commit the result if the change is meant.';

function complain(path: string, problem: string): void {
  console.error(`${relative(ROOT, path)}: ${problem}`);
  process.exitCode = 1;
}

const reports = reportsOf(PACKAGES);
for (const { path, text, undocumented, unexported } of reports) {
  for (const declaration of undocumented) complain(path, `\`${declaration}\` has no doc comment.`);
  for (const name of unexported) complain(path, `the API mentions \`${name}\`, but the package does not export it.`);
  if (existsSync(path) && readFileSync(path, 'utf8') === text) continue;
  if (check) {
    complain(path, `the public surface has changed. ${ADVICE}`);
  } else {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }
}

const committed = PACKAGES.map(({ folder }) => join(folder, 'api'))
  .filter((folder) => existsSync(folder))
  .flatMap((folder) => readdirSync(folder).map((file) => join(folder, file)));
for (const path of committed.filter((one) => !reports.some((report) => report.path === one))) {
  if (check) complain(path, `its entry point is gone. ${ADVICE}`);
  else rmSync(path);
}
if (!process.exitCode) console.log(`The ${reports.length} API reports match the packages.`);
