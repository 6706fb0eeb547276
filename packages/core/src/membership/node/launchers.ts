/** What each launcher tells its processes. */
import { readFileSync } from 'node:fs';
import { variable } from '../../variables.js';

type Env = Readonly<Record<string, string | undefined>>;

/** `rank`, `size`, `localRank` and `marks` are the names of variables. */
export interface Launcher {
  readonly rank: string;
  readonly size: string;
  readonly localRank?: string;
  /** Any one of these shows that this launcher started the process. */
  readonly marks: readonly string[];
  /** Tells this job from others on the host. Absent where the job has ranks on other hosts too. */
  job(env: Env): string | undefined;
  /** Tells this job from others on any number of hosts, as far as the launcher says. */
  id?(env: Env): string | undefined;
  /** The rendezvous of a job on several hosts. */
  address?(env: Env): string | undefined;
  /** It may start a replacement while the process that it replaces is still ending. */
  readonly mayOverlap?: boolean;
}

function joined(env: Env, ...names: string[]): string | undefined {
  const values = names.map((name) => variable(name, env));
  return values[0] === undefined ? undefined : values.join(' ');
}

function isAllHere(env: Env, localSize: string, size: string): boolean {
  return (variable(localSize, env) ?? variable(size, env)) === variable(size, env);
}

/** Hydra gives no job id. Its proxy, the nearest ancestor that is not itself a rank, is one for each job and host. */
function hydraProxy(): string {
  let pid = String(process.ppid);
  try {
    while (`\0${readFileSync(`/proc/${pid}/environ`, 'latin1')}`.includes('\0PMI_RANK=')) {
      pid = /^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'latin1'))![1];
    }
  } catch {
    // Without /proc, or past a process that cannot be read, the last one found has to do.
  }
  return `hydra ${pid}`;
}

/** The first host of a Slurm node list, such as dev07 of `dev[07-10],gpu3`. */
export function firstNode(list: string): string {
  return list.replace(/\[(\d+)[^\]]*\]/g, '$1').split(',')[0];
}

const TORCHRUN: Launcher = {
  rank: 'RANK',
  size: 'WORLD_SIZE',
  localRank: 'LOCAL_RANK',
  marks: ['RANK', 'WORLD_SIZE'],
  job: (env) =>
    variable('LOCAL_WORLD_SIZE', env) === variable('WORLD_SIZE', env)
      ? joined(env, 'MASTER_PORT', 'MASTER_ADDR', 'TORCHELASTIC_RUN_ID', 'TORCHELASTIC_RESTART_COUNT')
      : undefined,
  id: (env) => joined(env, 'TORCHELASTIC_RUN_ID'),
  address(env) {
    const [host, port] = [variable('MASTER_ADDR', env), Number(variable('MASTER_PORT', env) ?? 29_500)];
    // The agent already holds MASTER_PORT.
    return host && `${/^[^[]*:/.test(host) ? `[${host}]` : host}:${port === 65_535 ? port - 1 : port + 1}`;
  },
};

const OPEN_MPI: Launcher = {
  rank: 'OMPI_COMM_WORLD_RANK',
  size: 'OMPI_COMM_WORLD_SIZE',
  localRank: 'OMPI_COMM_WORLD_LOCAL_RANK',
  marks: ['OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_SIZE'],
  job: (env) =>
    isAllHere(env, 'OMPI_COMM_WORLD_LOCAL_SIZE', 'OMPI_COMM_WORLD_SIZE') ? joined(env, 'PMIX_NAMESPACE') : undefined,
  id: (env) => joined(env, 'PMIX_NAMESPACE'),
};

const MPICH: Launcher = {
  rank: 'PMI_RANK',
  size: 'PMI_SIZE',
  localRank: 'MPI_LOCALRANKID',
  marks: ['PMI_RANK', 'PMI_SIZE'],
  job: (env) => (isAllHere(env, 'MPI_LOCALNRANKS', 'PMI_SIZE') ? hydraProxy() : undefined),
};

const SRUN: Launcher = {
  rank: 'SLURM_PROCID',
  size: 'SLURM_STEP_NUM_TASKS',
  localRank: 'SLURM_LOCALID',
  // A plain batch script has SLURM_PROCID too.
  marks: ['SLURM_STEP_NUM_TASKS'],
  job(env) {
    const nodes = variable('SLURM_STEP_NODELIST', env) ?? '';
    const alone = (variable('SLURM_STEP_NUM_NODES', env) ?? (/[,[]/.test(nodes) ? '' : '1')) === '1';
    return alone ? joined(env, 'SLURM_JOB_ID', 'SLURM_STEP_ID') : undefined;
  },
  id: (env) => joined(env, 'SLURM_JOB_ID', 'SLURM_STEP_ID'),
  address(env) {
    const nodes = variable('SLURM_STEP_NODELIST', env);
    // Steps that share a node get different ports, below those that Linux gives to outgoing connections.
    const step = (Number(variable('SLURM_JOB_ID', env)) || 0) * 37 + (Number(variable('SLURM_STEP_ID', env)) || 0);
    return nodes && `${firstNode(nodes)}:${20_000 + (step % 9000)}`;
  },
};

const KUBERNETES: Launcher = {
  rank: 'JOB_COMPLETION_INDEX',
  size: 'TUTTI_WORLD_SIZE',
  marks: ['JOB_COMPLETION_INDEX'],
  job: () => undefined,
  mayOverlap: true,
};

/** The innermost launcher: torchrun and mpirun are often started by srun, and any of them in a pod. */
export function detectLauncher(env: Env): Launcher | undefined {
  const marked = [TORCHRUN, OPEN_MPI, MPICH, SRUN, KUBERNETES].filter(({ marks }) =>
    marks.some((name) => variable(name, env)),
  );
  // Job scripts export variables such as WORLD_SIZE for other programs. So a launcher with both a rank and a size wins.
  const whole = marked.filter(({ rank, size }) => variable(rank, env) && variable(size, env));
  const found = whole.length > 0 ? whole : marked;
  // srun sets MPICH's variables too, but not those of MPICH's own launcher.
  return found[0] === MPICH && found[1] === SRUN && variable('MPI_LOCALRANKID', env) === undefined ? SRUN : found[0];
}
