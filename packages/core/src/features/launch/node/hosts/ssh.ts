/**
 * How an agent is started. The command that ssh runs is only `/bin/sh`, which any login shell reads alike, and all else follows on
 * standard input. So a user's text is quoted once, and for one known shell.
 */
import { hostname } from 'node:os';
import { fileURLToPath } from 'node:url';
import { INSTALLED_AT, requireFrom } from '../../../../node/installed.js';
import { isLoopback } from '../../../../transport/node/address.js';
import type { Host } from '../../hosts.js';
import boot from './boot.js?script';
import { GREETING, type BootArguments } from './messages.js';

/** No terminal, which would alter the messages, and no question, which nobody could answer for many hosts at once. */
const SSH_OPTIONS = ['-T', '-o', 'BatchMode=yes', '-o', 'ConnectTimeout=15', '-o', 'RemoteCommand=none'];
/** Matches a command whose first word is ssh, or a path to it. */
const IS_SSH = /^("([^"]*\/)?ssh"|'([^']*\/)?ssh'|(\S*\/)?ssh)(\s|$)/;

const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

export const nameOf = ({ user, name }: Host): string => (user === undefined ? name : `${user}@${name}`);

function isThisHost({ name, user, port }: Host): boolean {
  const names = [hostname(), hostname().split('.')[0]].map((one) => one.toLowerCase());
  return user === undefined && port === undefined && (isLoopback(name) || names.includes(name.toLowerCase()));
}

/** The arguments of a shell here that starts a shell on the host. ssh takes an option's first value, so the user's own win. */
export function shellArguments(host: Host, ssh: string | undefined): string[] {
  if (ssh === undefined && isThisHost(host)) return [];
  const command = ssh?.trim() ?? 'ssh';
  const port = host.port === undefined ? [] : ['-p', String(host.port)];
  return [
    '-c',
    `${command} "$@"`,
    'sh',
    ...(IS_SSH.test(command) ? SSH_OPTIONS : []),
    ...port,
    nameOf(host),
    '/bin/sh',
  ];
}

/** What the host's shell reads. A login without a terminal often lacks Node on its PATH, so this Node's own path comes first. */
export function bootScript({ folder, script }: Pick<BootArguments, 'folder' | 'script'>, heartbeat: Buffer): string {
  const manifest = fileURLToPath(new URL('../package.json', INSTALLED_AT));
  const { version, engines } = requireFrom(manifest)(manifest) as { version: string; engines: { node: string } };
  const given: BootArguments = {
    folder,
    script,
    manifest,
    version,
    leastNode: engines.node.replace('>=', ''),
    heartbeat: heartbeat.toString('hex'),
  };
  const isNode = process.versions.bun === undefined && process.versions.deno === undefined;
  const node = isNode ? process.execPath : '/usr/bin/node';
  const noNode = `${GREETING}has no Node, at ${node} or on the PATH of a login without a terminal.`;
  const steps = [
    `node=${quoted(node)}`,
    '[ -x "$node" ] || node=node',
    `command -v "$node" >/dev/null || { printf '\\n%s\\n' ${quoted(noNode)}; exit 1; }`,
    `exec "$node" -e ${quoted(boot)} ${quoted(JSON.stringify(given))}`,
  ];
  return `${steps.join('; ')}\n`;
}

/** Advice for what OpenSSH has printed, where that alone does not say what to do. */
export function adviceFor(host: Host, complaint: string): string {
  if (/Host key verification failed/.test(complaint))
    return ` Run \`ssh ${nameOf(host)}\` once by hand, and check the host's key.`;
  return /Permission denied \(/.test(complaint) ? ' No password can be asked for, so use a key or ssh-agent.' : '';
}
