/** Where the ranks' GPUs are, and so how data moves among any of them. Every rank comes to the same answers. */
import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { TuttiError } from '@tutti/core';
import type { Group } from '@tutti/core/backend';
import type { GpuFacts } from '../gpu/gpu.js';
import { ncclVersionText, type Libraries } from '../libraries.js';
import { native } from '../native.js';
import { decideInterface, isBoundToLoopback } from './nccl-interface.js';

/**
 * How data moves: by NCCL; within one GPU, by `address` or by CUDA `ipc`; or through host memory, because ranks share a
 * GPU (`staged`) or because the network is not trusted (`encrypted`).
 */
export type Transport = 'nccl' | 'address' | 'ipc' | 'staged' | 'encrypted';

interface RankFacts extends GpuFacts {
  readonly ncclVersion: number;
  readonly pid: number;
  /** Equal for ranks under one kernel, whose bus ids can be compared. */
  readonly machine: string;
  /** Equal for ranks that can reach each other by loopback. */
  readonly network: string;
  readonly ncclHostId: string | undefined;
  readonly boundToLoopback: boolean;
  readonly sharing: string;
}

const SHARING = 'TUTTI_CUDA_SHARING';

function orEmpty(read: () => string): string {
  try {
    return read();
  } catch {
    return '';
  }
}

const areOnOneHost = (ranks: readonly RankFacts[]): boolean =>
  ranks.every(({ network }) => network === ranks[0].network);

function refuse(problem: string, ranks: number[]): TuttiError {
  return new TuttiError('ERR_NO_BACKEND', problem, { ranks });
}

export class Topology {
  /** NCCL has no other host to reach. */
  readonly keepsToLoopback: boolean;
  /** The transport of the whole world. */
  readonly transport: Transport;

  /** Gathers every rank's facts. If they do not suit the backend, it throws the same error on every rank. */
  static async survey({ ncclVersion }: Libraries, gpu: GpuFacts, group: Group): Promise<Topology> {
    const ranks = await group.exchange<RankFacts>({
      ...gpu,
      ncclVersion,
      pid: process.pid,
      machine: orEmpty(() => readFileSync('/proc/sys/kernel/random/boot_id', 'utf8')) || hostname(),
      network: `${hostname()} ${orEmpty(() => readlinkSync('/proc/self/ns/net'))}`,
      ncclHostId: native().getVariable('NCCL_HOSTID'),
      boundToLoopback: isBoundToLoopback(),
      sharing: (process.env[SHARING] ?? '').trim().toLowerCase(),
    });
    const topology = new Topology(ranks, group.placement === 'processes', group.needsProtection ?? false);
    topology.checkSharing(group.automatic ?? false);
    if (ranks.some((rank) => topology.suitNccl([ranks[0], rank]))) topology.checkNccl();
    return topology;
  }

  private constructor(
    private readonly ranks: readonly RankFacts[],
    private readonly areProcesses: boolean,
    private readonly needsProtection: boolean,
  ) {
    this.keepsToLoopback = needsProtection || areOnOneHost(ranks);
    this.transport = this.among([...ranks.keys()]);
  }

  get pids(): number[] {
    return this.ranks.map(({ pid }) => pid);
  }

  /** `members` are world ranks. */
  among(members: readonly number[]): Transport {
    const ranks = members.map((member) => this.ranks[member]);
    if (ranks.length === 1) return 'address';
    if (this.needsProtection && !areOnOneHost(ranks)) return 'encrypted';
    if (this.suitNccl(ranks)) return this.areProcesses || ranks.every(this.hasOwnGpu) ? 'nccl' : 'staged';
    const [first] = ranks;
    if (first.sharing === 'staged' || ranks.some(({ uuid }) => uuid !== first.uuid)) return 'staged';
    if (!this.areProcesses) return ranks.every(({ ordinal }) => ordinal === first.ordinal) ? 'address' : 'staged';
    // MIG slices may report the UUID of their card, and one cannot map another's memory.
    const reachable = ranks.every(({ network, name }) => network === first.network && !/\bMIG\b/.test(name));
    return first.sharing === 'direct' && reachable ? 'ipc' : 'staged';
  }

  /** Threads that share a GPU have one context there, and could not keep one order among their NCCL communicators. */
  private readonly hasOwnGpu = (rank: RankFacts): boolean => this.where(({ uuid }) => uuid === rank.uuid).length === 1;

  /** NCCL refuses two ranks with one host and one bus id, as MIG slices of one card have. NCCL_HOSTID overrides the host. */
  private suitNccl(ranks: readonly RankFacts[]): boolean {
    const differIn = (key: (rank: RankFacts) => string): boolean =>
      new Set(ranks.map((rank) => `${rank.ncclHostId} ${key(rank)}`)).size === ranks.length;
    return differIn(({ uuid }) => uuid) && differIn(({ machine, busId }) => `${machine} ${busId}`);
  }

  private where(holds: (rank: RankFacts) => boolean): number[] {
    return [...this.ranks.keys()].filter((rank) => holds(this.ranks[rank]));
  }

  private checkSharing(automatic: boolean): void {
    const { ranks } = this;
    const invalid = this.where(({ sharing }) => !['', 'direct', 'staged'].includes(sharing));
    if (invalid.length > 0)
      throw refuse(`${SHARING} must be direct or staged, but is '${ranks[invalid[0]].sharing}'.`, invalid);
    const odd = this.where(({ sharing }) => sharing !== ranks[0].sharing);
    if (odd.length > 0) throw refuse(`${SHARING} differs between ranks 0 and ${odd[0]}. Give all the same.`, odd);
    if (automatic && !this.suitNccl(ranks))
      throw refuse('some ranks have the same GPU. Name the cuda backend to share it.', [...ranks.keys()]);
  }

  private checkNccl(): void {
    const { ranks } = this;
    const odd = this.where(({ ncclVersion }) => ncclVersion !== ranks[0].ncclVersion);
    if (odd.length > 0) {
      const [first, other] = [0, odd[0]].map((rank) => ncclVersionText(ranks[rank].ncclVersion));
      throw refuse(`rank 0 has NCCL ${first}, but rank ${odd[0]} has ${other}. Give every rank the same version.`, odd);
    }
    if (this.keepsToLoopback) return;
    const bound = this.where(({ boundToLoopback }) => boundToLoopback);
    if (bound.length === 0) return decideInterface(false);
    throw refuse(
      `an earlier job on one host has bound NCCL to loopback in the process of rank ${bound[0]}, so it cannot reach ` +
        'other hosts. Set NCCL_SOCKET_IFNAME before the first job, or use a new process.',
      bound,
    );
  }
}
