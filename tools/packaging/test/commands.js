// Runs npm and other commands as a user would, outside the checkout.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { ROOT } from '../dist/packages.js';

/** Without what `npm test` and Vitest add, which would lead back to the checkout. The registry's settings stay. */
export const USER_ENV = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^(NODE_(PATH|ENV)|INIT_CWD|VITEST|npm_(package|lifecycle|config_(local_)?prefix))/.test(name),
    ),
  ),
  PATH: process.env.PATH.split(':')
    .filter((folder) => !folder.includes('node_modules'))
    .join(':'),
};

export const QUICKLY = ['--prefer-offline', '--no-audit', '--no-fund'];
export const binOf = (name, folder = ROOT) => join(folder, 'node_modules/.bin', name);

/** Resolves to what the command printed, and rejects with all of it if the command fails. */
export async function run(cwd, [program, ...args], env = {}) {
  const certificates = /npm$/.test(program) && { NODE_EXTRA_CA_CERTS: process.env.TUTTI_TEST_CA_CERTS };
  const options = { cwd, env: { ...USER_ENV, ...certificates, ...env }, timeout: 280_000, maxBuffer: 2 ** 26 };
  try {
    return (await promisify(execFile)(program, args, options)).stdout;
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`, { cause: error });
  }
}
