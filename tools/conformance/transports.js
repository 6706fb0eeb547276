// The worlds that the suite runs on. A new backend adds its rows here.
import { initAll, launch, launchSettled } from '@tutti/core';
import { SHM, UCX, ucxVersion } from './harness/needs.js';
import { script, start } from './harness/processes.js';
import { on, OVER_TCP } from './jobs/transport.js';

/** Ranks inherit the variables when they start. The variables are the whole process's, so no concurrent test may use this. */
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

const inOneThread = (backend) => ({
  name: `${backend} in one thread`,
  needs: backend === 'ucx' ? UCX : [],
  async run(module, ranks, data) {
    const [{ default: main }, comms] = await Promise.all([
      import(module.href),
      initAll(ranks, { backend, timeoutMs: 60_000 }),
    ]);
    return Promise.all(comms.map((comm) => main(comm, data).finally(() => comm.close())));
  },
});

function launched(name, mode, backend, env) {
  const options = { mode, backend, timeoutMs: 60_000 };
  return {
    name,
    needs: backend === 'ucx' ? UCX : mode === 'processes' && env !== OVER_TCP ? SHM : [],
    env,
    options,
    run: (module, ranks, data) => withVariables(env, () => launch(module, { ...options, ranks, data })),
    /** Resolves to each rank's result or error. */
    async settle(module, ranks, data, more) {
      const outcomes = await withVariables(env, () => launchSettled(module, { ...options, ranks, data, ...more }));
      return outcomes.map((one) => one.reason ?? one.value);
    },
    /** The same as JSON from a process of its own, which suits concurrent tests. `prefix` is a command that starts it. */
    async settleApart(module, ranks, data, prefix = []) {
      const launcher = script(`
        const all = await tutti.launchSettled('${module}', ${JSON.stringify({ ...options, ranks, data })});
        console.log(JSON.stringify({ outcomes: all.map((one) => one.reason?.stack ?? one.value) }));`);
      const { records, stderr } = await start([...prefix, process.execPath, launcher], env).done;
      if (records.length === 0) throw new Error(stderr);
      return records[0].outcomes;
    },
  };
}

const NO_HEAP = on('ucx', { TUTTI_SHARED_HEAP: '0' });
const TCP_ONLY = on('ucx', { UCX_TLS: 'tcp' });

export const THREADS = launched('wasm-cpu threads', 'threads', 'wasm-cpu', on('shared heap'));
export const TCP = launched('wasm-cpu over tcp', 'processes', 'wasm-cpu', OVER_TCP);
export const HOST_HEAP = launched('processes on a shared heap', 'processes', 'wasm-cpu', on('shared heap'));
export const UCX_TCP = launched('ucx over tcp', 'processes', 'ucx', TCP_ONLY);
export const UCX_NO_HEAP = launched('ucx without the shared heap', 'processes', 'ucx', NO_HEAP);
export const ONE_THREAD = inOneThread('wasm-cpu');
export const UCX_ONE_THREAD = inOneThread('ucx');

/** Those whose ranks can be lost one at a time. The first four get every test of faults. */
export const LAUNCHED = [THREADS, TCP, HOST_HEAP, UCX_TCP, UCX_NO_HEAP];

const onOlderUcx = (version, how, env) => ({
  ...launched(`${version} ${how}`, 'processes', 'ucx', { ...ucxVersion(version), ...env }),
  needs: [...UCX, version],
});

export const OLDEST_UCX = onOlderUcx('oldest ucx', 'without the shared heap', NO_HEAP);
/** For `npm run test:release`. UCX's crashes after a lost rank differ by version, so there is one in between too. */
export const RELEASE_LAUNCHED = [
  OLDEST_UCX,
  onOlderUcx('oldest ucx', 'over tcp', TCP_ONLY),
  onOlderUcx('ucx 1.18', 'without the shared heap', NO_HEAP),
  onOlderUcx('ucx 1.18', 'over tcp', TCP_ONLY),
];
/** These join parts that the rows above test, so only `npm run test:release` runs the suite on them. */
export const UCX_COMBINED = [
  launched('ucx with the shared heap', 'processes', 'ucx', on('shared heap')),
  launched('ucx threads', 'threads', 'ucx', NO_HEAP),
];
