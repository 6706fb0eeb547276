import { fileURLToPath } from 'node:url';
import { resultIn, runBounded } from './bounded.js';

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

export function worldCommand(module, mode, ranks, data) {
  return [process.execPath, '--disable-warning=TuttiWarning', beside('world.js'), module, mode, String(ranks), data];
}

/** Runs a world in a process of its own, so that a crash or a leak at its exit shows. Resolves to each rank's result. */
export async function runWorld(module, mode, ranks, data, env, limitMs = 110_000) {
  return resultIn(await runBounded(worldCommand(module, mode, ranks, data), env, limitMs));
}

/** Joins the results of `suite.js`. Ranks mostly fail a scenario together, so only the first complaint about each is kept. */
export function summarize(results) {
  const complaints = Object.assign({}, ...results.map(({ complaints }) => complaints).reverse());
  const errors = results.flatMap(({ error }) => error ?? []).slice(0, 1);
  const failures = [...errors, ...Object.entries(complaints).map(([name, complaint]) => `${name}\n${complaint}`)];
  const { ran, wanted, details } = results[0];
  return { ran, wanted, details, failures };
}

/** Runs the scenarios whose names match. */
export async function runScenarios(mode, ranks, pattern, env) {
  return summarize(await runWorld(beside('suite.js'), mode, ranks, JSON.stringify({ pattern }), env));
}
