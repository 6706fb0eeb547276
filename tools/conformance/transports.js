// The worlds that the suite runs on. A new backend adds its rows here.
import { initAll, launch } from '@tutti/core';
import { SHM, UCX, ucxVersion } from './harness/needs.js';
import { on, OVER_TCP } from './jobs/transport.js';

/** Runs every transport at every size, which takes about half an hour. Otherwise each has a few. */
export const FULL = process.env.TUTTI_TEST_FULL === '1';
const ALL_SIZES = [1, 2, 3, 4, 5, 8, 9, 19];

/** Ranks inherit the variables when they start. */
export async function withVariables(env, run) {
  const before = Object.keys(env).map((name) => [name, process.env[name]]);
  Object.assign(process.env, env);
  try {
    return await run();
  } finally {
    for (const [name, value] of before) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
  }
}

const inOneThread = (backend, sizes) => ({
  name: `${backend} in one thread`,
  needs: backend === 'ucx' ? UCX : [],
  sizes: FULL ? [1, 3] : sizes,
  async run(module, ranks, data) {
    const [{ default: main }, comms] = await Promise.all([
      import(module.href),
      initAll(ranks, { backend, timeoutMs: 60_000 }),
    ]);
    return Promise.all(comms.map((comm) => main(comm, data).finally(() => comm.close())));
  },
});

const launched = (name, mode, backend, sizes, env = {}) => ({
  name,
  sizes: FULL ? ALL_SIZES : sizes,
  needs: backend === 'ucx' ? UCX : mode === 'processes' && env !== OVER_TCP ? SHM : [],
  env,
  options: { mode, backend, timeoutMs: 60_000 },
  run(module, ranks, data) {
    return withVariables(env, () => launch(module, { ...this.options, ranks, data }));
  },
});

const NO_HEAP = on('ucx', { TUTTI_SHARED_HEAP: '0' });
const UCX_TCP = on('ucx', { UCX_TLS: 'tcp' });
const onUcx = (version, how, sizes, env = {}) => ({
  ...launched(`${version} ${how}`, 'processes', 'ucx', sizes, { ...ucxVersion(version), ...env }),
  needs: [...UCX, version],
});

/** Those whose ranks can be lost one at a time. The first four get every test of faults. */
export const LAUNCHED = [
  launched('wasm-cpu threads', 'threads', 'wasm-cpu', [1, 2, 3, 5, 19], on('shared heap')),
  launched('wasm-cpu over tcp', 'processes', 'wasm-cpu', [2, 3, 19], OVER_TCP),
  launched('processes on a shared heap', 'processes', 'wasm-cpu', [3], on('shared heap')),
  launched('ucx over tcp', 'processes', 'ucx', [2], UCX_TCP),
  launched('ucx without the shared heap', 'processes', 'ucx', [2], NO_HEAP),
  onUcx('oldest ucx', 'without the shared heap', [2], NO_HEAP),
  ...(FULL
    ? [
        launched('ucx with the shared heap', 'processes', 'ucx', [], on('shared heap')),
        onUcx('oldest ucx', 'over tcp', [], UCX_TCP),
        launched('ucx threads', 'threads', 'ucx', [], NO_HEAP),
      ]
    : []),
];
/** UCX's crashes after a lost rank differ by version, so the tests of losses take one in between too. */
export const BETWEEN = [
  onUcx('ucx 1.18', 'without the shared heap', [], NO_HEAP),
  onUcx('ucx 1.18', 'over tcp', [], UCX_TCP),
];
export const TRANSPORTS = [...LAUNCHED, inOneThread('wasm-cpu', [3]), inOneThread('ucx', [])];
