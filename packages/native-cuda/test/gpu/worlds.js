import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const beside = (name, url = import.meta.url) => fileURLToPath(new URL(name, url));

/**
 * NCCL refuses two ranks on one GPU of one host, but takes processes whose NCCL_HOSTID differs for hosts, and then talks
 * over loopback. `host-id.js` gives each process its own.
 */
export const AS_HOSTS = {
  ...{ NCCL_NET: 'Socket', NCCL_SOCKET_IFNAME: 'lo', NCCL_NET_PLUGIN: 'none' },
  ...{ NCCL_IB_DISABLE: '1', NCCL_MNNVL_ENABLE: '0', NCCL_RAS_ENABLE: '0' },
  NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ''} --import=${new URL('host-id.js', import.meta.url).href}`,
};

/** Runs a world in a process of its own, so that a crash or a leak at its exit shows. Resolves to each rank's result. */
export async function runWorld(module, mode, ranks, data, env = process.env) {
  const args = ['--disable-warning=TuttiWarning', beside('world.js'), module, mode, String(ranks), data];
  const { stdout } = await promisify(execFile)(process.execPath, args, { env, maxBuffer: 2 ** 26 }).catch((cause) => {
    // A scenario that fails may leave its communicator open, and then says more than the leak does.
    throw new Error(`${cause.message}\n${cause.stdout}`, { cause });
  });
  // NCCL_DEBUG prints to the same stream.
  return JSON.parse(stdout.split('\n').findLast((line) => line.startsWith('[{')));
}

/** Runs the scenarios whose names match. */
export async function runScenarios(mode, ranks, pattern, env) {
  const results = await runWorld(beside('suite.js'), mode, ranks, pattern, env);
  const failures = results.flatMap(({ error, complaints }) =>
    error ? [error] : Object.entries(complaints).map(([name, complaint]) => `${name}\n${complaint}`),
  );
  return { ran: results[0].ran, details: results[0].details, failures };
}
