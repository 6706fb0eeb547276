/** The collectives that can be measured: how to call each, and what it should give. */
import type { AlgorithmName, CollectiveName, Communicator, Op, TypedArray } from '@tutti/core';

export interface Setup {
  readonly comm: Communicator;
  readonly data: TypedArray;
  readonly out: TypedArray;
  readonly op: Op;
  readonly root: number;
  readonly algorithm: AlgorithmName | undefined;
  readonly reproducible: boolean | undefined;
}

/** Where an element of the output comes from: this index of the inputs of ranks `first` up to `end`. */
export type Origin = readonly [first: number, end: number, index: number];

export interface Measured {
  readonly name: CollectiveName;
  /** Whether the input and the output have a block for every rank. */
  readonly blocks: readonly [input: boolean, output: boolean];
  readonly reduces?: boolean;
  /** Whether the data goes from the root or to it, for a collective that has one. */
  readonly rooted?: 'from' | 'to';
  /** Turns algorithm bandwidth into bus bandwidth, as nccl-tests does. */
  busFactor(size: number): number;
  bind(setup: Setup): () => Promise<unknown>;
  origin(index: number, block: number, rank: number, size: number, root: number): Origin;
}

const one = (): number => 1;
const others = (size: number): number => (size - 1) / size;
const whole: Measured['origin'] = (index, _block, _rank, size) => [0, size, index];
const joined: Measured['origin'] = (index, block) => [
  Math.floor(index / block),
  Math.floor(index / block) + 1,
  index % block,
];

/** Out of place, so that every call sees the same input. The options are made once, outside the timed loop. */
function measured(name: CollectiveName, traits: Omit<Measured, 'name' | 'bind'>): Measured {
  return {
    name,
    ...traits,
    bind({ comm, data, out, op, root, algorithm, reproducible }) {
      if (name === 'barrier') return () => comm.barrier({ algorithm });
      const options = {
        algorithm,
        reproducible,
        ...(traits.reduces && { op }),
        ...(traits.rooted && { root }),
        ...(name !== 'broadcast' && { out }),
      };
      const call = comm[name].bind(comm) as (data: TypedArray, options: object) => Promise<unknown>;
      const buffer = name === 'broadcast' && comm.rank !== root ? out : data;
      return () => call(buffer, options);
    },
  };
}

const LIST = [
  measured('allReduce', {
    blocks: [false, false],
    reduces: true,
    busFactor: (size) => 2 * others(size),
    origin: whole,
  }),
  measured('reduce', { blocks: [false, false], reduces: true, rooted: 'to', busFactor: one, origin: whole }),
  measured('broadcast', {
    blocks: [false, false],
    rooted: 'from',
    busFactor: one,
    origin: (index, _b, _r, _s, root) => [root, root + 1, index],
  }),
  measured('allGather', { blocks: [false, true], busFactor: others, origin: joined }),
  measured('gather', { blocks: [false, true], rooted: 'to', busFactor: others, origin: joined }),
  measured('scatter', {
    blocks: [true, false],
    rooted: 'from',
    busFactor: others,
    origin: (index, block, rank, _size, root) => [root, root + 1, rank * block + index],
  }),
  measured('reduceScatter', {
    blocks: [true, false],
    reduces: true,
    busFactor: others,
    origin: (index, block, rank, size) => [0, size, rank * block + index],
  }),
  measured('allToAll', {
    blocks: [true, true],
    busFactor: others,
    origin: (index, block, rank) => [
      Math.floor(index / block),
      Math.floor(index / block) + 1,
      rank * block + (index % block),
    ],
  }),
  measured('scan', {
    blocks: [false, false],
    reduces: true,
    busFactor: one,
    origin: (index, _block, rank) => [0, rank + 1, index],
  }),
  measured('barrier', { blocks: [false, false], busFactor: one, origin: whole }),
];

/** The collectives, by their names in lower case. */
export const MEASURED: ReadonlyMap<string, Measured> = new Map(LIST.map((entry) => [entry.name.toLowerCase(), entry]));
