import { spawnSync } from 'node:child_process';
import { beside } from '../gpu/worlds.js';

/** Runs a module's text in a process of its own, which has `core` and `bindings` imported. */
export function runScript(text, env) {
  const head = "import * as core from '@tutti/core'; import * as bindings from '@tutti/native-cuda/bindings';";
  const options = { env, cwd: beside('.', import.meta.url), encoding: 'utf8', timeout: 30_000 };
  const { status, signal, stdout, stderr } = spawnSync(
    process.execPath,
    ['--input-type=module', '-e', head + text],
    options,
  );
  return { status: status ?? signal, output: `${stdout}${stderr}`.trim() };
}
