// The Nodes of other systems. Each `node` starts one in a network namespace, so that an emulator can reach only loopback.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { need } from '@tutti/toolchain';
import { afterAll, expect, onTestFinished } from 'vitest';
import { isolatedHost } from '../../../conformance/harness/namespaces.js';
import { scratchFolder } from '../../../conformance/harness/processes.js';

/** Runs a command to its end. Its output goes to files, since Windows' Node cannot write to a Unix pipe. */
async function runIsolated(project, command, env) {
  const [host, folder] = [await isolatedHost(), scratchFolder()];
  const redirected = ['sh', '-c', 'exec "$@" </dev/null >"$0/stdout" 2>"$0/stderr"', folder];
  const { status } = await project.start([...host.enter, ...redirected, ...command], env).done;
  const [stdout, stderr] = ['stdout', 'stderr'].map((name) => readFileSync(join(folder, name), 'utf8'));
  return { status, stdout, stderr };
}

export function arm64() {
  return {
    platform: 'linux',
    arch: 'arm64',
    needs: ['qemu', 'arm64 node', 'namespaces'],
    node: (project, args) => runIsolated(project, [need('qemu'), need('arm64 node'), ...args]),
  };
}

export function windows() {
  const prefix = mkdtempSync(join(tmpdir(), 'tutti-wine-'));
  afterAll(() => rmSync(prefix, { recursive: true, force: true }), 60_000);
  // Without the overrides, Wine offers to download Mono and Gecko.
  const env = { WINEPREFIX: prefix, WINEDEBUG: '-all', WINEDLLOVERRIDES: 'mscoree,mshtml=', DISPLAY: '' };
  let isSetUp = false;

  /** Ends every process of this prefix. Wine's server makes the sockets, so it must not outlive a command's namespace. */
  function stopServer() {
    const script = '"$0" --kill; "$0" --wait';
    execFileSync('sh', ['-c', script, join(need('wine'), 'wineserver')], { env: { ...process.env, ...env } });
  }

  async function wine(project, args) {
    onTestFinished(stopServer);
    return runIsolated(project, [join(need('wine'), 'wine'), ...args], {
      ...env,
      WINEPATH: dirname(need('windows node')),
    }).finally(stopServer);
  }

  return {
    platform: 'win32',
    arch: 'x64',
    needs: ['wine', 'windows node', 'namespaces'],
    async node(project, args) {
      // Node refuses to start on the Windows 7 that a new prefix claims to be.
      if (!isSetUp) expect(await wine(project, ['winecfg', '-v', 'win10'])).toMatchObject({ status: 0 });
      isSetUp = true;
      return wine(project, [need('windows node'), ...args]);
    },
  };
}
