import { describe, expect, test } from 'vitest';
import { findRank } from '../dist/membership/node/environment.js';
import { firstNode } from '../dist/membership/node/launchers.js';

const rankIn = (env, options = {}) => findRank(options, env);
const SRUN = {
  SLURM_PROCID: '5',
  SLURM_STEP_NUM_TASKS: '8',
  SLURM_LOCALID: '1',
  SLURM_JOB_ID: '77',
  SLURM_STEP_ID: '0',
  SLURM_STEP_NODELIST: 'dev[7-10]',
  SLURM_STEP_NUM_NODES: '4',
};
const TORCHRUN = {
  RANK: '3',
  WORLD_SIZE: '4',
  LOCAL_RANK: '1',
  LOCAL_WORLD_SIZE: '2',
  MASTER_ADDR: 'fd00::1',
  MASTER_PORT: '29500',
};

test('with nothing set, or in a plain Slurm batch script, a process is alone', () => {
  expect(rankIn({ TUTTI_RANK: '', TUTTI_TOKEN: 'x' })).toBeUndefined();
  expect(rankIn({ SLURM_PROCID: '0', SLURM_NTASKS: '8', SLURM_JOB_ID: '77', SLURM_LOCALID: '0' })).toBeUndefined();
});

test('options override variables, which may carry spaces and a CR', () => {
  const env = { TUTTI_RANK: ' 1\r', TUTTI_WORLD_SIZE: '3 ', TUTTI_RENDEZVOUS: 'a:1\r' };
  expect(rankIn(env)).toMatchObject({ rank: 1, size: 3, rendezvous: { host: 'a', port: 1 } });
  expect(rankIn(env, { rank: 2, rendezvous: ['file:///f'] })).toMatchObject({
    rank: 2,
    size: 3,
    rendezvous: { path: '/f' },
  });
});

test('a job starts at the first of a list of addresses', () => {
  const env = { TUTTI_RANK: '1', TUTTI_WORLD_SIZE: '3', TUTTI_RENDEZVOUS: ' A:1 , tcp://b:2,\r' };
  expect(rankIn(env).rendezvous).toEqual({ host: 'a', port: 1 });
  expect(() => rankIn({ ...env, TUTTI_RENDEZVOUS: 'a:1,b:x' })).toThrow(/b:x.*whose port is not/);
});

test.each([
  [{ TUTTI_RANK: '0' }, /TUTTI_RANK.*TUTTI_WORLD_SIZE/],
  [{ TUTTI_WORLD_SIZE: '2' }, /TUTTI_WORLD_SIZE.*TUTTI_RANK/],
  [{ TUTTI_RENDEZVOUS: 'a:1' }, /TUTTI_RENDEZVOUS.*a rank.*a size/],
  [{ TUTTI_RANK: '0', TUTTI_WORLD_SIZE: '2' }, /TUTTI_RENDEZVOUS/],
  [{ TUTTI_RANK: '2', TUTTI_WORLD_SIZE: '2' }, /count from 0/],
  [{ TUTTI_RANK: 'one', TUTTI_WORLD_SIZE: '2' }, /TUTTI_RANK.*'one'/],
  [{ TUTTI_RANK: '0', TUTTI_WORLD_SIZE: '99999' }, /4096/],
  [{ RANK: '0' }, /WORLD_SIZE/],
  [{ JOB_COMPLETION_INDEX: '1' }, /TUTTI_WORLD_SIZE/],
  [
    { OMPI_COMM_WORLD_RANK: '0', OMPI_COMM_WORLD_SIZE: '4', OMPI_COMM_WORLD_LOCAL_SIZE: '2', PMIX_NAMESPACE: 'n' },
    /TUTTI_RENDEZVOUS/,
  ],
])('%o is an error, never a lone rank', (env, message) => {
  expect(() => rankIn(env)).toThrow(message);
});

describe('srun', () => {
  test.each(['WORLD_SIZE', 'RANK'])('keeps its ranks where the script exports %s alone', (name) => {
    expect(rankIn({ ...SRUN, [name]: '2' })).toEqual(rankIn(SRUN));
  });

  test('has its rendezvous on the first node, at a port of its step', () => {
    const { rendezvous, ...ranks } = rankIn(SRUN);
    expect([ranks, rendezvous.host]).toEqual([{ rank: 5, size: 8, localRank: 1 }, 'dev7']);
    expect(rankIn({ ...SRUN, SLURM_STEP_ID: '1' }).rendezvous.port).not.toBe(rendezvous.port);
    expect(rankIn({ ...SRUN, PMI_RANK: '5', PMI_SIZE: '8' }).rendezvous).toEqual(rendezvous);
  });

  test('needs no address on one node', () => {
    expect(rankIn({ ...SRUN, SLURM_STEP_NUM_NODES: '1', SLURM_STEP_NODELIST: 'dev7' }).rendezvous).toEqual({
      job: '77 0',
    });
  });

  test.each([
    ['a', 'a'],
    ['a,b', 'a'],
    ['n[007-010,12],m3', 'n007'],
    ['r[1,3]n[05-06]-ib', 'r1n05-ib'],
  ])('the first of %s is %s', (list, node) => {
    expect(firstNode(list)).toBe(node);
  });
});

test('torchrun across hosts has its rendezvous beside its own port, even when srun started it', () => {
  expect(rankIn({ ...SRUN, ...TORCHRUN })).toEqual({
    rank: 3,
    size: 4,
    localRank: 1,
    rendezvous: { host: 'fd00::1', port: 29501 },
  });
});

test("a Kubernetes indexed Job's index is the rank", () => {
  const env = { JOB_COMPLETION_INDEX: '2', TUTTI_WORLD_SIZE: '4', TUTTI_RENDEZVOUS: 'tcp://train-0.train:29500' };
  expect(rankIn(env)).toEqual({
    rank: 2,
    size: 4,
    localRank: undefined,
    rendezvous: { host: 'train-0.train', port: 29500 },
  });
});
