// Hosts that run OpenSSH's own server. Keys, settings and the user are made up for each test, so ~/.ssh is never touched.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { lacks, need } from '@tutti/toolchain';
import { OVER_TCP } from '../jobs/transport.js';
import { beforeSuite, onTestFinished } from './current-test.js';
import { hosts } from './namespaces.js';
import { requires } from './needs.js';
import { isRunning, scratchFolder, start } from './processes.js';

/** The hosts' names are only aliases in the client's settings, which no host can resolve. */
const NAMES = 'abcdefgh';
const PORT = 2222;
const AS_USER = 'unshare --user --map-user=1000 --map-group=1000';

/** Resolves once `holds` does. What happens on another host gives the test no event to wait for. */
export async function until(holds) {
  while (!holds()) await sleep(25);
}

/** The ids of the processes in the network namespace of `pid`, which only this test can have put there. */
function processesBeside(pid) {
  const networkOf = (one) => {
    try {
      return readlinkSync(`/proc/${one}/ns/net`);
    } catch {
      return undefined;
    }
  };
  const own = networkOf(pid);
  const all = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  return own === undefined
    ? []
    : all.map(Number).filter((one) => one !== pid && networkOf(one) === own && isRunning(one));
}

/** All are stopped first, so that none sees another die. */
function killAll(pids) {
  for (const signal of ['SIGSTOP', 'SIGKILL']) {
    for (const pid of pids) {
      try {
        process.kill(pid, signal);
      } catch {
        // It has ended since.
      }
    }
  }
}

/**
 * Starts a host's server. It runs as an ordinary user, who exists only in the host's own /etc/passwd, as root's server needs
 * an account and a folder of the system's. `before` is shell that may mount more, and `login` runs first in each login shell.
 */
async function serve(host, keys, { before = ':', login = '', path = process.env.PATH }) {
  const [bin, home] = [need('openssh'), join(keys, host.name)];
  mkdirSync(home, { recursive: true });
  writeFileSync(join(home, 'shell'), `#!/bin/sh\n${login}\nexec /bin/sh "$@"\n`, { mode: 0o755 });
  writeFileSync(join(home, 'passwd'), `root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::${home}:${home}/shell\n`);
  const settings = `HostKey ${keys}/host
    AuthorizedKeysFile ${keys}/user.pub
    Port ${PORT}
    PidFile none
    StrictModes no
    PerSourcePenalties no
    SetEnv TMPDIR=${home} HOST_NAME=${host.name} "PATH=${path}"`;
  writeFileSync(join(home, 'sshd_config'), `${settings}\n`);
  const steps = `mount --bind ${home}/passwd /etc/passwd && ${before} && exec ${AS_USER} ${bin}/sshd -D -e -f ${home}/sshd_config`;
  const server = start([...host.enter, 'unshare', '--mount', 'sh', '-c', steps]);
  while (!server.output.stderr.includes('Server listening on 0.0.0.0')) {
    const hasEnded = await Promise.race([once(server.child.stderr, 'data').then(() => false), server.done]);
    if (hasEnded) throw new Error(`sshd has ended:\n${server.output.stderr}`);
  }
  return server;
}

/**
 * Makes a host for each entry of `setUps`, and one more, `desk`, which has no server and runs the client. `ssh` is the client's
 * command there, and `sshFromOutside` is the same for a process that is in no namespace.
 */
export async function sshHosts(setUps = [{}, {}]) {
  requires('openssh');
  const [bin, keys] = [need('openssh'), scratchFolder()];
  const all = await hosts(setUps.length + 1);
  onTestFinished(() => killAll(all.flatMap(({ pid }) => processesBeside(pid))));
  for (const name of ['host', 'user', 'stranger'])
    execFileSync(join(bin, 'ssh-keygen'), ['-q', '-t', 'ed25519', '-N', '', '-f', join(keys, name)]);
  writeFileSync(join(keys, 'known_hosts'), `* ${readFileSync(join(keys, 'host.pub'))}`);
  const aliases = setUps.map((_, i) => `Host ${NAMES[i]}\nHostName ${all[i].address}`);
  const settings = `${aliases.join('\n')}
    Host stranger
    IdentityFile ${keys}/stranger
    Host * !stranger
    IdentityFile ${keys}/user
    Host *
    User user
    Port ${PORT}
    IdentitiesOnly yes
    IdentityAgent none
    GlobalKnownHostsFile none
    UserKnownHostsFile ${keys}/known_hosts`;
  writeFileSync(join(keys, 'config'), `${settings}\n`);

  const desk = all.pop();
  desk.processes = () => processesBeside(desk.pid);
  await Promise.all(
    all.map(async (host, i) => {
      let server;
      Object.assign(host, {
        name: NAMES[i],
        home: join(keys, NAMES[i]),
        /** All that runs on the host, apart from its server. */
        processes: () => processesBeside(host.pid).filter((pid) => pid !== server.child.pid),
        crash: () => killAll(processesBeside(host.pid)),
        boot: async () => (server = await serve(host, keys, setUps[i])),
      });
      await host.boot();
    }),
  );
  const ssh = `${bin}/ssh -F ${keys}/config`;
  return {
    hosts: all,
    desk,
    keys,
    ssh,
    sshFromOutside: `${desk.enter.join(' ')} ${ssh}`,
    /** Resolves once nothing but the servers runs on any host. */
    untilIdle: () => until(() => [desk, ...all].every((host) => host.processes().length === 0)),
  };
}

/** A transport, as in transports.js, on two hosts that last as long as the suite which calls this. */
export function onTwoHosts() {
  const needs = ['namespaces', 'openssh'];
  const options = { hosts: 'a,b', mode: 'processes', backend: 'wasm-cpu', timeoutMs: 60_000 };
  if (!lacks(...needs)) beforeSuite(async () => void (options.ssh = (await sshHosts()).sshFromOutside));
  return { options, env: OVER_TCP, needs };
}
