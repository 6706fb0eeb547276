// How ranks decide what moves their data. The peer here is a changed copy of this rank's own facts.
import { expect } from 'vitest';
import { onDouble } from './double/environment.js';
import { runScript } from './double/script.js';
import { CUDA_DOUBLE, testWith } from '../../../tools/conformance/harness/needs.js';

const test = testWith(...CUDA_DOUBLE);
const START = `
  const { openLibraries } = await import('../../dist/libraries.js');
  const { chooseGpu } = await import('../../dist/setup/choose-gpu.js');
  const { decideInterface } = await import('../../dist/setup/nccl-interface.js');
  const { Topology } = await import('../../dist/setup/topology.js');
  const OTHER_GPU = { uuid: 'other', busId: 'other' };
  const OTHER_HOST = { ...OTHER_GPU, machine: 'other', network: 'other' };
  async function beside(changes, more) {
    const group = { rank: 0, size: 2, localRank: 0, gpu: 0, placement: 'processes', ...more };
    group.exchange = async (own) => [own, { ...own, ...changes }];
    const survey = Topology.survey(openLibraries(), chooseGpu(openLibraries(), group), group);
    console.log(await survey.then(({ transport }) => transport, ({ message }) => message));
  }`;
const linesOf = async (script, settings) => runScript(START + script, await onDouble(settings)).output.split('\n');
const like = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));

test('a GPU is shared by address among threads, and staged among processes unless NCCL_HOSTID parts them', async () => {
  const script = `
    await beside(OTHER_GPU);
    await beside({}, { placement: 'threads' });
    await beside({});
    await beside({ ncclHostId: 'other' });
    await beside({ uuid: 'other', machine: 'other' });
    await beside({}, { automatic: true });`;
  expect(await linesOf(script)).toEqual(like(/^nccl$/, /^address$/, /^staged$/, /^nccl$/, /^nccl$/, /the same GPU/));
});

test('TUTTI_CUDA_SHARING chooses, however it is typed, and ranks must agree on it', async () => {
  const script = `
    for (const value of [' Direct ', 'STAGED', 'ipc']) {
      process.env.TUTTI_CUDA_SHARING = value;
      await beside({}, { placement: value === 'STAGED' ? 'threads' : 'processes' });
    }
    process.env.TUTTI_CUDA_SHARING = 'direct';
    await beside({ sharing: '' });
    await beside({ network: 'another container' });`;
  const wanted = like(
    /^ipc$/,
    /^staged$/,
    /direct or staged, but is 'ipc'/,
    /differs between ranks 0 and 1/,
    /^staged$/,
  );
  expect(await linesOf(script)).toEqual(wanted);
});

test('threads use NCCL only between GPUs that no other thread has', async () => {
  const script = `
    for (const placement of ['threads', 'processes']) {
      const group = { rank: 0, size: 4, localRank: 0, gpu: 0, placement };
      group.exchange = async (own) => [own, own, { ...own, ...OTHER_GPU }, { ...own, uuid: 'third', busId: 'third' }];
      const topology = await Topology.survey(openLibraries(), chooseGpu(openLibraries(), group), group);
      console.log(topology.among([0, 2]), topology.among([2, 3]));
    }`;
  expect(await linesOf(script)).toEqual(['staged nccl', 'nccl nccl']);
});

test('MIG slices of one card are staged, whether or not they report one UUID', async () => {
  const script = `await beside({}); await beside({ uuid: 'other' }); await beside({ ordinal: 1 }, { placement: 'threads' });`;
  expect(await linesOf(script, { DOUBLE_MIG: 1, TUTTI_CUDA_SHARING: 'direct' })).toEqual(Array(3).fill('staged'));
});

test('ranks with different versions of NCCL are refused, unless they will not use it', async () => {
  const script = `await beside({ ...OTHER_GPU, ncclVersion: 22809 }); await beside({ ncclVersion: 22809 });`;
  expect(await linesOf(script, { DOUBLE_NCCL_VERSION: 22703 })).toEqual(
    like(/NO_BACKEND: rank 0 has NCCL 2.27.3, but rank 1 has 2.28.9/, /^staged$/),
  );
});

test('a job across hosts is refused once NCCL is bound to loopback, and otherwise keeps it from being bound', async () => {
  const [across, local] = ['await beside(OTHER_HOST);', 'decideInterface(true);'];
  const show = 'console.log(process.env.NCCL_SOCKET_IFNAME);';
  expect(await linesOf(local + show + across)).toEqual(like(/^lo$/, /bound NCCL to loopback.*Set NCCL_SOCKET_IFNAME/));
  expect(await linesOf(across + local + show)).toEqual(['nccl', 'undefined']);
  expect(await linesOf(local + across + show, { NCCL_SOCKET_IFNAME: 'lo' })).toEqual(['nccl', 'lo']);
  const inherited = { NCCL_SOCKET_IFNAME: 'lo', TUTTI_NCCL_INTERFACE_DECISION: '0 loopback' };
  expect(await linesOf(across + show, inherited)).toEqual(['nccl', 'undefined']);
});

test('auto takes cuda where each process is shown only its own GPU, but not where all are shown the same', async () => {
  const job = (visible) => `
    const { execFile } = await import('node:child_process');
    const rank = "import { init } from '@tutti/core'; const comm = await init(); console.log(comm.backend); await comm.close();";
    for (const [i, gpu] of ${JSON.stringify(visible)}.entries()) {
      const place = { TUTTI_RANK: i, TUTTI_LOCAL_RANK: i, TUTTI_WORLD_SIZE: 2, TUTTI_TOKEN: 'the token of this test' };
      const env = { ...process.env, ...place, TUTTI_RENDEZVOUS: 'file://' + process.env.DOUBLE_FOLDER + '/meet', CUDA_VISIBLE_DEVICES: gpu };
      execFile(process.execPath, ['--input-type=module', '-e', rank], { env }, (error, out) => console.log(error ?? out.trim()));
    }`;
  const settings = { DOUBLE_GPUS: 1, UCX_NET_DEVICES: 'lo' };
  expect(await linesOf(job([3, 5]), settings)).toEqual(['cuda', 'cuda']);
  expect(await linesOf(job([3, 3]), settings)).toEqual(like(/^(ucx|wasm-cpu)$/, /^(ucx|wasm-cpu)$/));
});
