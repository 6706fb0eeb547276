/** The whole life of the shortest job on two hosts, by `tutti run --hosts` and by `mpirun --host`, over the same sshd. */
import { randomUUID } from 'node:crypto';
import { need } from '@tutti/toolchain';
import { median, pathOf, rounded, runAlone, TUTTI, TWO_HOSTS } from '../running.js';
import { PEERS } from './peers.js';

/** The commands run on the first host, so each reaches only the second by ssh. `each` is the number of ranks on a host. */
export async function compareStart(each: number, rounds: number): Promise<object[]> {
  const [size, hosts, rank] = [
    String(2 * each),
    `localhost:${each},192.0.2.2:${each}`,
    pathOf('dist/compare/start-rank.js'),
  ];
  const [program, ...flags] = PEERS['openmpi-tcp'](size, 'mpi_start');
  const mpirun = [program, '--host', hosts, '--bind-to', 'none', ...flags.slice(0, -1)];
  const meeting = ['-x', `TUTTI_TOKEN=${randomUUID()}`, '-x', 'TUTTI_RENDEZVOUS=192.0.2.1'];
  const commands = [
    [...TUTTI, 'run', '--hosts', hosts, rank],
    [...mpirun, ...meeting, process.execPath, rank],
    [...mpirun, flags.at(-1)!],
  ];
  const timer = [process.execPath, pathOf('dist/compare/start-timer.js'), JSON.stringify([commands, rounds, size])];
  const output = await runAlone([...TWO_HOSTS, 'ssh', need('openssh'), ...timer], {
    OMPI_MCA_btl_tcp_if_include: 'eth0',
  });
  const [tutti, node, c] = (JSON.parse(output) as number[][]).map(median);
  const row = {
    'tutti ms': tutti,
    'mpirun node ms': node,
    'mpirun C ms': c,
    'speed-up over node': node / tutti,
    'speed-up over C': c / tutti,
  };
  return [
    { ranks: 2 * each, ...Object.fromEntries(Object.entries(row).map(([name, value]) => [name, rounded(value)])) },
  ];
}
