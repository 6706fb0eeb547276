// Hosts as network namespaces. They hang off a hub that is a namespace too, so the machine's own network is untouched.
import { execFileSync } from 'node:child_process';
import { start } from './processes.js';
import { requires } from './needs.js';

const ROOT = process.getuid?.() === 0;
const NEW_NETWORK = ROOT ? ['unshare', '--net'] : ['unshare', '--map-root-user', '--net'];

async function hold(prefix) {
  const holder = start([...prefix, 'sh', '-c', 'ip link set lo up && echo {} && exec sleep 3600']);
  await holder.printed(1);
  const { pid } = holder.child;
  const enter = ['nsenter', '--target', String(pid), '--net', ...(ROOT ? [] : ['--user', '--preserve-credentials'])];
  const run = (...command) => execFileSync(enter[0], [...enter.slice(1), ...command], { encoding: 'utf8' });
  return { pid, enter, run, ip: (words) => run('ip', ...words.split(' ')) };
}

/** A host whose only network is loopback, for programs that would otherwise pick an outward interface. */
export function isolatedHost() {
  requires('namespaces');
  return hold(NEW_NETWORK);
}

/** Addresses are from 192.0.2.0/24, which is reserved for documentation. */
export async function hosts(count) {
  const hub = await isolatedHost();
  hub.ip('link add switch up type bridge');
  const all = [];
  for (let i = 0; i < count; i++) {
    const host = await hold([...hub.enter, 'unshare', '--net']);
    const address = `192.0.2.${i + 1}`;
    hub.ip(`link add port${i} type veth peer name eth0 netns ${host.pid}`);
    hub.ip(`link set port${i} master switch up`);
    host.ip(`address add ${address}/24 dev eth0`);
    host.ip('link set eth0 up');
    all.push({
      ...host,
      address,
      /** A second card, which reaches no other host. */
      addCard(name, ownAddress) {
        host.ip(`link add ${name} type veth peer name far${i}${name} netns ${hub.pid}`);
        hub.ip(`link set far${i}${name} up`);
        host.ip(`address add ${ownAddress} dev ${name}`);
        host.ip(`link set ${name} up`);
      },
      unplug: () => hub.ip(`link set port${i} nomaster`),
      plugIn: () => hub.ip(`link set port${i} master switch`),
      /** Packets for `other` go to a hardware address that nobody has. */
      loseTouchWith: (other) =>
        host.ip(`neighbour replace ${other.address} lladdr 02:00:00:00:00:99 nud permanent dev eth0`),
    });
  }
  return all;
}
